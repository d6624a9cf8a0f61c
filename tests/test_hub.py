"""Loading a model by its Hugging Face name, from a stand-in for the hub on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from synthetic import draw

import sportlens

COMMIT = "1" * 40


@pytest.fixture
def hub(small_model):
    paths = filter(Path.is_file, small_model.rglob("*"))
    files = {path.relative_to(small_model).as_posix(): path.read_bytes() for path in paths}
    files["setup.py"] = b"not part of a model"
    listing = [
        {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
        for name, data in files.items()
    ]
    about = {"id": "club/fields", "sha": COMMIT, "siblings": [{"rfilename": n} for n in files]}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = self.path.partition("?")[0]
            server.asked.append(path)
            body = json.dumps(listing if "/tree/" in path else about).encode()
            body = files.get(path.partition(f"/resolve/{COMMIT}/")[2], body)
            self.send_response(200 if "club/fields" in path else 404)
            self.send_header("X-Error-Code", "" if "club/fields" in path else "RepoNotFound")
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha1(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def predict(hub, name, **settings):
    own = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": "hf", **settings}
    usual = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
    command = [sys.executable, "-m", "sportlens", "predict", "x.png", "-m", name, "--format=jsonl"]
    return subprocess.run(command, env=usual | own, capture_output=True, text=True)


def test_a_model_loads_by_name_and_then_with_no_network_and_no_cache(hub, small_model):
    draw("tennis", 0).save("x.png")
    expected = sportlens.load(small_model).predict("x.png").scores
    for settings in ({}, {"HF_HUB_OFFLINE": "1", "SPORTLENS_CACHE": "empty"}):
        done = predict(hub, "club/fields", **settings)
        assert done.returncode == 0, done.stderr
        assert json.loads(done.stdout)["scores"] == pytest.approx(expected)
    assert not any("setup.py" in path for path in hub.asked)
    done = predict(hub, "club/other")
    assert (done.returncode, "Hugging Face has no such model" in done.stderr) == (1, True)


@pytest.mark.parametrize("name", ["runs/slip", "./club/fields", "slip"])
def test_a_slip_in_a_local_path_is_not_sent_to_the_hub(hub, name):
    draw("tennis", 0).save("x.png")
    Path("runs").mkdir()
    assert ("no such model folder" in predict(hub, name).stderr, hub.asked) == (True, [])
