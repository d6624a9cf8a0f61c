"""Follows streams with no model, to see which pictures come."""

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from rig import until

from sportlens.monitor.following import Followers
from sportlens.monitor.inbox import Health, Inbox, ReferenceFrame
from sportlens.monitor.settings import Stream

KEY = bytes(range(16))


class Followed:
    """Follows streams, and keeps each one's pictures and its changes of health."""

    def __init__(self, urls, **settings):
        self._inbox, self.frames = Inbox(), {name: [] for name in urls}
        self.health, self.references = {name: [] for name in urls}, []
        self._following = Followers(self._inbox)
        usual = {"interval": 0.5} | settings
        self._following.follow(Stream(url=url, name=name, **usual) for name, url in urls.items())

    def wait(self, condition):
        def has_happened():
            news, shots = self._inbox.take(0.05)
            for each in news:
                if isinstance(each, Health):
                    self.health[each.stream].append(each.problem)
            self.references += [each for each in news if isinstance(each, ReferenceFrame)]
            for shot in shots:
                self.frames[shot.stream].append(shot.frame)
            return condition() or None

        until(has_happened, 40)
        return self

    def pictures(self, count):
        self.wait(
            lambda: all(len(f) >= count or any(self.health[n]) for n, f in self.frames.items())
        )
        assert self.health == {name: [None] for name in self.health}
        return self.frames

    def reasons(self):
        self.wait(lambda: all(self.health.values()))
        return {name: told[0] for name, told in self.health.items()}

    def close(self):
        self._following.close()


def encrypted(content, vector):
    padding = 16 - len(content) % 16
    return (
        Cipher(algorithms.AES(KEY), modes.CBC(vector.to_bytes(16)))
        .encryptor()
        .update(content + bytes([padding]) * padding)
    )
