"""A real Ray cluster, in a network namespace that has only loopback."""

import ctypes
import os
import secrets
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from rig import is_listening, until

CLONE_NEWNET = 0x40000000
PORT = 6379
SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(),
    # Notice a dead node in seconds.
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
}


def can_isolate():
    command = "unshare --net ip link set lo up"
    return subprocess.run(command, shell=True, capture_output=True).returncode == 0


@contextmanager
def only_loopback():
    """This thread, and every process that it starts, can reach no other host."""
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open("rb") as usual:
        assert libc.unshare(CLONE_NEWNET) == 0
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            assert [name for _, name in socket.if_nameindex()] == ["lo"]
            yield
        finally:
            libc.setns(usual.fileno(), CLONE_NEWNET)


class Cluster:
    """A head and more nodes, with one core each and a cache of their own."""

    address = f"127.0.0.1:{PORT}"

    def __enter__(self):
        self._folder = TemporaryDirectory(
            dir="/tmp", ignore_cleanup_errors=True
        )  # short, for sockets
        self.nodes, self._settings = [], patch.dict(os.environ, SETTINGS)
        self._settings.start()
        self._start("--head", f"--port={PORT}", "--include-dashboard=false", "--temp-dir=ray")
        until(lambda: is_listening(PORT))
        return self

    def add_node(self):
        self._start(f"--address={self.address}")

    def _start(self, *options):
        folder, number = Path(self._folder.name), len(self.nodes)
        command = [Path(sys.executable).with_name("ray"), "start", "--block", "--num-cpus=1"]
        command += ["--disable-usage-stats", f"--object-store-memory={2**30}"]
        command += [f"--node-ip-address=127.0.0.{number + 1}"]
        command += [option.replace("=ray", f"={folder}/ray") for option in options]
        own = {"SPORTLENS_CACHE": str(self.cache(number)), "PYTHONUNBUFFERED": "1"}
        with (log := folder / f"{number}.log").open("wb") as output:
            self.nodes.append(
                subprocess.Popen(
                    command,
                    env=os.environ | own,
                    cwd=folder,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            )
        until(lambda: "runtime started" in log.read_text() or self.nodes[-1].poll() is not None)
        assert self.nodes[-1].poll() is None, log.read_text()

    def cache(self, number):
        return Path(self._folder.name, f"cache-{number}")

    def has_worked(self, number):
        return any(self.cache(number).glob("backbones/shipped-*"))

    def logs_hold(self, text):
        logs = filter(Path.is_file, Path(self._folder.name).glob("ray/session_latest/logs/**/*"))
        return any(text.encode() in log.read_bytes() for log in logs)

    def kill(self, node):
        """As a power cut would: every process of the node at once."""
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if os.getsid(int(entry.name)) == node.pid:
                    os.kill(int(entry.name), signal.SIGKILL)
        node.wait()

    def __exit__(self, *_):
        for node in self.nodes[::-1]:
            self.kill(node)
        self._settings.stop()
        self._folder.cleanup()
