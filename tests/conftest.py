"""Tests draw their own pictures, and download real weights once (about 1.8 GB)."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright
from quickly import learn_quickly
from rig import MEDIAMTX
from synthetic import draw_classes
from synthetic_clips import draw_clips

import sportlens
from sportlens.cli import main
from sportlens.model.encoders import FastSiglipEncoder

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

SHARED = Path(__file__).parents[2] / "shared" / "data"
SMALL_BACKBONE = "resnet18"  # It runs on torch, so it is for the tests whose subject that is.
TRAIN_COUNTS = {"soccer": 16, "tennis": 8, "ice hockey": 4, "chess": 1}


def _has_cuda():
    import torch

    return torch.cuda.is_available()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Skip what needs a GPU. Keep each file in one process, so that its fixtures are made once."""
    for item in items:
        if item.get_closest_marker("gpu") and not _has_cuda():
            item.add_marker(pytest.mark.skip(reason="it needs a CUDA GPU"))
        item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["SPORTLENS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def quick_spotters():
    with pytest.MonkeyPatch.context() as patch:
        learn_quickly(patch.setattr)
        yield


@pytest.fixture
def no_stages_kept():
    shutil.rmtree(Path(os.environ["SPORTLENS_CACHE"], "stages"), ignore_errors=True)


@pytest.fixture
def too_short_to_learn(monkeypatch):
    """For a test of how training runs, whose one epoch may well give one class to everything."""
    monkeypatch.setattr("sportlens.training.train.check_tells_apart", lambda *_: None)


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("the real data in ../shared/data is not here")
    return SHARED


def needs(name, found):
    """A user's machine may lack a program. In CI, which installs them all, that is a failure."""
    if not found:
        (pytest.fail if os.environ.get("SPORTLENS_ALL_TESTS") else pytest.skip)(
            f"{name} is not installed"
        )
    return found


@pytest.fixture
def programs():
    needs("ffmpeg", shutil.which("ffmpeg"))
    needs("mediamtx", MEDIAMTX)


@pytest.fixture
def page():
    """A browser's page. A script's error or a dialog fails the test."""
    program = needs("chromium", shutil.which("chromium"))
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    flags.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with sync_playwright() as playwright:
        browser, problems = playwright.chromium.launch(executable_path=program, args=flags), []
        page = browser.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        yield page
        browser.close()
    assert not problems


@pytest.fixture(scope="session")
def fields(tmp_path_factory):
    """A long-tailed drawn set with train and test folders. Do not change it."""
    root = tmp_path_factory.mktemp("fields")
    draw_classes(root / "train", TRAIN_COUNTS)
    draw_classes(root / "test", dict.fromkeys(TRAIN_COUNTS, 4))
    return root


@pytest.fixture
def own_fields(fields, tmp_path):
    """A copy of `fields` to change."""
    return shutil.copytree(fields, tmp_path / "fields")


@pytest.fixture(scope="session")
def small_model(fields, tmp_path_factory):
    """The folder of the default model of `fields`. Do not change it."""
    folder = tmp_path_factory.mktemp("small") / "model"
    sportlens.train(fields / "train", folder)
    return folder


@pytest.fixture(scope="session")
def moves(tmp_path_factory):
    """Drawn clips that differ only in time order, with train and test folders. Do not change it."""
    root = tmp_path_factory.mktemp("moves")
    draw_clips(root / "train", {"run right": 7, "run left": 5, "fall": 4, "rise": 4})
    draw_clips(root / "test", {"run right": 3, "run left": 3, "fall": 3, "rise": 3})
    return root


@pytest.fixture(scope="session")
def clip_model(moves, tmp_path_factory):
    """The folder of the default model of `moves`. Do not change it."""
    folder = tmp_path_factory.mktemp("clips") / "model"
    sportlens.train(moves / "train", folder)
    return folder


@pytest.fixture
def encoded(monkeypatch):
    """The size of each batch that goes through the default backbone."""
    sizes, encode = [], FastSiglipEncoder.encode

    def counting(self, inputs, is_clear=None):
        sizes.append(len(inputs))
        return encode(self, inputs, is_clear)

    monkeypatch.setattr(FastSiglipEncoder, "encode", counting)
    return sizes


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def run(capsys):
    """Run the command in this process. An exception that would be a traceback fails the test."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Run(stop.value.code, *capsys.readouterr())

    return run
