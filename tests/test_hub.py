"""Fetching models and backbones by name, from a stand-in for the Hub on loopback."""

import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from synthetic import draw

import sportlens
from sportlens.networks.hub import PINS, fetch, licence_of

FIRST, SECOND = "1" * 40, "2" * 40
DINO = "facebook/dinov2-small"
ADDRESS = re.compile(r"(?:/api/models)?/([^/]+/[^/]+)(?:/(revision|tree|resolve)/([^/]+)/?(.*))?")


class Hub(ThreadingHTTPServer):
    """Serves `commits`, each a dictionary of files, under the repository's `name`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.name, self.commits, self.branches = "club/fields", {}, {}
        self.asked, self.status, self.withheld = [], 200, None

    def publish(self, commit, files, branch="main"):
        self.commits[commit], self.branches[branch] = files, commit

    def answer(self, path):
        """Return the status, the headers and the body."""
        self.asked.append(path)
        found = ADDRESS.fullmatch(path)
        if self.status != 200:
            return self.status, {}, b""
        if not found or found[1] != self.name:
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        _, kind, revision, file = found.groups()
        commit = self.branches.get(revision or "main", revision)
        if (files := self.commits.get(commit)) is None:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if kind == "resolve":
            headers = {"X-Repo-Commit": commit, "ETag": hashlib.sha1(files[file]).hexdigest()}
            return (403, {}, b"") if file == self.withheld else (200, headers, files[file])
        listing = [
            {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for name, data in files.items()
        ]
        about = {"id": self.name, "sha": commit, "siblings": [{"rfilename": n} for n in files]}
        return 200, {}, json.dumps(listing if kind == "tree" else about).encode()

    def python(self, *arguments, **settings):
        own = {"HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}", "HF_HOME": "hf", **settings}
        usual = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        command = [sys.executable, *arguments]
        return subprocess.run(command, env=usual | own, capture_output=True, text=True)

    def fetched(self, call, **settings):
        """Return the commit that a call gives, or else its error's message."""
        code = (
            "import time; time.sleep = lambda _: None\n"  # The Hub's client waits between tries.
            "from sportlens.networks.hub import *\n"
            f"try: print({call}.name)\nexcept ModelError as error: print(error)"
        )
        done = self.python("-c", code, **settings)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def predict(self, name, **settings):
        arguments = ["predict", "x.png", "-m", name, "--format=jsonl"]
        return self.python("-m", "sportlens", *arguments, **settings)


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        status, headers, body = self.server.answer(self.path.partition("?")[0])
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(key, str(value))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def files(commit, names=("model.json", "head.safetensors")):
    return {name: f"{name} at {commit}".encode() for name in names}


def model(name):
    return f"fetch_model({name!r}, ['model.json', 'head.safetensors'])"


def test_a_model_loads_by_name_and_then_with_no_network_and_no_cache(hub, small_model):
    paths = filter(Path.is_file, small_model.rglob("*"))
    own = {path.relative_to(small_model).as_posix(): path.read_bytes() for path in paths}
    hub.publish(FIRST, own | {"setup.py": b"not part of a model"}, "v1.0")
    draw("tennis", 0).save("x.png")
    expected = sportlens.load(small_model).predict("x.png").scores
    for settings in ({}, {"HF_HUB_OFFLINE": "1", "SPORTLENS_CACHE": "empty"}):
        done = hub.predict("club/fields@v1.0", **settings)
        assert done.returncode == 0, done.stderr
        assert json.loads(done.stdout)["scores"] == pytest.approx(expected)
    assert not any("setup.py" in path for path in hub.asked)
    done = hub.predict("club/other")
    assert (done.returncode, "Hugging Face has no such model" in done.stderr) == (1, True)


@pytest.mark.parametrize("name", ["runs/slip", "./club/fields", "slip", "club/fields@../x"])
def test_a_slip_in_a_local_path_is_not_sent_to_the_hub(hub, name):
    draw("tennis", 0).save("x.png")
    Path("runs").mkdir()
    assert ("no such model folder" in hub.predict(name).stderr, hub.asked) == (True, [])


def test_an_interrupted_update_leaves_the_earlier_model(hub):
    hub.publish(FIRST, files(FIRST))
    assert hub.fetched(model("club/fields")) == FIRST
    hub.publish(SECOND, files(SECOND))
    hub.withheld = "head.safetensors"
    assert hub.fetched(model("club/fields")) == FIRST
    assert hub.fetched(model("club/fields"), HF_HUB_OFFLINE="1") == FIRST
    hub.withheld = None
    assert hub.fetched(model("club/fields")) == SECOND
    assert hub.fetched(model("club/fields"), HF_HUB_OFFLINE="1") == SECOND
    assert hub.fetched(model(f"club/fields@{FIRST}")) == FIRST


def test_another_kind_of_repository_is_not_downloaded(hub):
    hub.publish(FIRST, files(FIRST, ["head.safetensors"]))
    assert "not a sportlens model" in hub.fetched(model("club/fields"))
    assert not any("resolve" in path for path in hub.asked)


def test_default_weights_are_pinned_and_an_earlier_copy_serves_offline(hub):
    hub.name, pin = DINO, PINS[DINO]
    hub.publish(pin.commit, files(pin.commit, pin.files))
    hub.publish(SECOND, files(SECOND, pin.files))
    assert hub.fetched(f"fetch('{DINO}@main')") == SECOND  # This is what 0.1.0 downloaded.
    assert hub.fetched(f"fetch('{DINO}')", HF_HUB_OFFLINE="1") == SECOND
    advice = hub.fetched(f"fetch('{DINO}@{pin.commit}')", HF_HUB_OFFLINE="1")
    assert f"hf download {DINO} --revision {pin.commit} --local-dir FOLDER" in advice
    assert hub.fetched(f"fetch('{DINO}')") == pin.commit
    assert "no branch, tag or commit 'v9'" in hub.fetched(f"fetch('{DINO}@v9')")
    code = (
        f"import sys; from sportlens.networks.hub import *; licence_of(fetch('{DINO}')); "
        "print('httpx2' in sys.modules)"
    )
    assert hub.python("-c", code).stdout == "False\n"


@pytest.mark.parametrize(("status", "cause"), [(429, "too many requests"), (503, "is failing")])
def test_a_busy_hub_is_not_taken_for_a_wrong_name(hub, status, cause):
    hub.status = status
    for call in (model("club/fields"), f"fetch('{DINO}')"):
        message = hub.fetched(call)
        assert cause in message and str(status) in message and "Check the name" not in message


@pytest.mark.parametrize(
    ("card", "licence"),
    [
        ("---\ntags: [a]\nlicense: 'mit'\n---\nlicense: other", "mit"),
        ("---\r\nlicense:\r\n- mit\r\n- cc0-1.0\r\n---\r\n", "mit, cc0-1.0"),
        ("---\nlicense: [\n---\n", "not stated"),
        ("# No header", "not stated"),
    ],
)
def test_the_licence_comes_from_the_model_card(card, licence):
    assert licence_of(Path()) == "not stated"
    Path("README.md").write_bytes(card.encode())
    assert licence_of(Path()) == licence


@pytest.mark.parametrize("name", PINS)
def test_a_pin_states_what_its_commit_holds(name):
    folder = fetch(name)
    assert folder.name == PINS[name].commit
    assert all((folder / file).is_file() for file in PINS[name].files)
    Path("README.md").write_bytes((folder / "README.md").read_bytes())
    assert licence_of(Path()) == PINS[name].licence
