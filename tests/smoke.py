"""Try each command on a plain install. `make lowest` runs this with that environment's Python.

It imports only what sportlens itself brings, and so it does not use pytest.
"""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import chdir, suppress
from importlib.metadata import requires, version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
from packaging.requirements import Requirement
from packaging.version import Version
from playground import game
from synthetic import draw_classes
from synthetic_clips import draw_clips, write_clip

PROGRAM = Path(sys.executable).with_name("sportlens")


def run(command, status=0):
    print("sportlens", command, flush=True)
    done = subprocess.run([PROGRAM, *command.split()], capture_output=True, text=True, timeout=600)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return done


def rows(command):
    return [json.loads(line) for line in run(f"{command} --format=jsonl").stdout.splitlines()]


def check_environment():
    assert Path(find_spec("sportlens").origin).is_relative_to(sys.prefix)
    for name in ("torch", "torchvision", "timm", "transformers", "opentimelineio"):
        assert find_spec(name) is None, f"{name} is installed"
    for needed in map(Requirement, requires("sportlens")):
        if not needed.marker:
            [lowest] = [each.version for each in needed.specifier if each.operator == ">="]
            found = version(needed.name)
            assert Version(found) == Version(lowest), f"{needed} is untested: {found} is installed"


def draw_files():
    draw_classes(Path("photos/train"), {"soccer": 3, "tennis": 3})
    draw_classes(Path("photos/test"), {"soccer": 1, "tennis": 1})
    draw_clips(Path("clips"), {"fall": 2, "rise": 2})
    soccer = game("soccer", 12)
    write_clip(Path("match.mp4"), soccer + game("tennis", 6))
    write_clip(Path("copy.mp4"), soccer[len(soccer) // 6 :])


def check_images():
    def best(options):
        return [row["best"] for row in rows(f"predict photos/test {options}")]

    assert "--labels" in run("predict --help").stdout
    assert best("--labels football,lawn-tennis") == ["football", "lawn-tennis"]
    for name in ("default", "fast"):
        [trained] = rows(f"train photos -o {name} --recipe {name}")
        assert trained["accuracy"]["value"] == 1
        assert "<img" in Path(f"{name}.report.html").read_text()
    assert best("-m fast") == best("-m default --precision fp32") == ["soccer", "tennis"]
    assert rows("evaluate default photos")[0]["accuracy"]["value"] == 1
    run("export fast -o fast.onnx --check photos/test")
    run("export default -o default.onnx --check photos/test")
    Path("photos/train/soccer/empty.jpg").touch()
    assert "empty.jpg" in run("audit photos").stdout


def check_videos():
    run("train clips -o strokes")
    [answer] = rows("predict clips/fall/000.mp4 -m strokes")
    assert answer["best"] == "fall"
    segments = rows("timeline match.mp4 -m default --step 3 --cut cuts")
    assert [segments[0]["label"], segments[-1]["label"]] == ["soccer", "tennis"]
    assert any(Path("cuts").rglob("*.mp4"))
    run("timeline match.mp4 -m default --only tennis --reel reel.mp4 -o cut.edl")
    assert "match.mp4" in Path("cut.edl").read_text()
    for name in ("cut.otio", "cut.fcpxml"):
        run(f"timeline match.mp4 -m default --only tennis -o {name}")
        assert "match.mp4" in Path(name).read_text()
    assert "no athlete was found" in run("poses clips/fall/000.mp4 -o seen.mp4").stderr
    run("report clips/fall/000.mp4 -o match.html")
    assert "<html" in Path("match.html").read_text()
    run("index match.mp4 photos/test")
    assert rows("search --like photos/test/tennis/000.jpg")[0]["path"].endswith("tennis/000.jpg")
    run("search tennis")
    run("frames clips -o frames --per-class 2")
    assert any(Path("frames").rglob("*.jpg"))
    [match] = rows("identify copy.mp4 --reference match.mp4")
    assert Path(match["reference"]).name == "match.mp4"


def check_monitor():
    assert rows("watch match.mp4 -m fast --interval 1 --duration 3")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    client = httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False)
    with client, subprocess.Popen([PROGRAM, "serve", "-m", "fast", f"--port={port}"]) as server:
        try:
            while server.poll() is None:
                with suppress(httpx2.ConnectError):
                    client.get("/")
                    break
                time.sleep(0.1)
            assert all(
                client.get(page).is_success for page in ("/", "/wall.js", "/search", "/api/classes")
            )
            assert client.get("/api/streams").json()
            photo = Path("photos/test/tennis/000.jpg").read_bytes()
            assert client.post("/api/predict", files={"file": photo}).json()["best"] == "tennis"
        finally:
            server.kill()


def check_refusals():
    # The data is missing too, so this error shows that the refusal comes before any work.
    refused = run("train missing -o tuned --recipe one-stage", status=2)
    assert "pip install '.[torch]'" in refused.stderr
    assert "[ray] extra" in run("predict photos/test -m fast --ray auto", status=2).stderr


if __name__ == "__main__":
    check_environment()
    with TemporaryDirectory() as folder, chdir(folder):
        os.environ["SPORTLENS_CACHE"] = str(Path(folder, "cache"))
        draw_files()
        check_images()
        check_videos()
        check_monitor()
        check_refusals()
    print("Every command works on a plain install.")
