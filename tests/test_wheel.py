"""The built wheel, in an environment that holds it and its declared dependencies alone."""

import json
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib.metadata import distribution
from pathlib import Path

from conftest import SMALL_BACKBONE
from packaging.requirements import Requirement
from rig import served

ROOT = Path(__file__).parents[1]


def dependencies(name, extras=(), found=None):
    found = {} if found is None else found
    for needed in map(Requirement, distribution(name).requires or ()):
        applies = not needed.marker or any(
            needed.marker.evaluate({"extra": e}) for e in ("", *extras)
        )
        if applies and (key := (needed.name, *sorted(needed.extras))) not in found:
            found[key] = distribution(needed.name)
            dependencies(needed.name, needed.extras, found)
    return found.values()


def clean_environment(folder):
    """The dependencies are linked and not downloaded again, which would take minutes."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    for each in dependencies("sportlens"):
        for top in {file.parts[0] for file in each.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(each.locate_file(top))


def test_the_wheel_predicts_trains_and_serves(fields, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)

    def call(*command):
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    pip, program = (sys.executable, "-m", "pip"), tmp_path / "env/bin/sportlens"
    assert call(*pip, "wheel", "--no-deps", "--no-build-isolation", ROOT)[0] == 0
    [wheel] = Path().glob("*.whl")
    sources = [p for p in (ROOT / "src").rglob("*.*") if p.is_file() and p.suffix != ".pyc"]
    assert {p.relative_to(ROOT / "src").as_posix() for p in sources} <= {
        *zipfile.ZipFile(wheel).namelist()
    }
    clean_environment(tmp_path / "env")
    status, said = call(*pip, "--python", "env/bin/python", "install", "--no-index", wheel)
    assert status == 0, said

    options = ("--recipe=one-stage", "--epochs=1", "--image-size=64", "--backbone", SMALL_BACKBONE)
    status, said = call(program, "train", fields / "train", "-o", "model", *options)
    assert (status, "<img" in Path("model.report.html").read_text()) == (0, True), said
    photo = fields / "test/soccer/000.jpg"
    status, said = call(program, "predict", photo, "-m", "model", "--format=jsonl")
    assert (status, len(json.loads(said.splitlines()[0])["scores"])) == (0, 4)
    assert "[ray] extra" in call(program, "predict", photo, "-m", "model", "--ray=auto")[1]
    with served("-m", "model", program=[program]) as client:
        assert all(client.get(page).is_success for page in ("/", "/page.js", "/api/classes"))
