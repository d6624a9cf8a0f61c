"""Our own graphs of the default backbones, held to what transformers computes."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from drawn import tiny_backbone
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file
from synthetic import draw

import sportlens
from sportlens.core.arrays import unit
from sportlens.core.options import DEFAULT_BACKBONE, DEFAULT_CLIP_BACKBONE
from sportlens.model.encoders import TorchEncoder, TowerEncoder
from sportlens.model.zero_shot import built_in_sentences
from sportlens.networks import text_features, torch_extra
from sportlens.networks.backbone import find_backbone
from sportlens.networks.graphs.siglip_text import SiglipTextTower

SENTENCES = ["a photo of eishockey.", "подача,  удар справа", "卓球 🏓", "far too long " * 40, ""]


@pytest.fixture(scope="module")
def siglip():
    return find_backbone(DEFAULT_BACKBONE)


def pictures(backbone):
    size = backbone.info.preprocessing
    return np.stack([size.pixels(draw(name, 0)) for name in ("soccer", "chess")])


@pytest.mark.parametrize(
    ("name", "side"), [(DEFAULT_BACKBONE, 224), *((DEFAULT_CLIP_BACKBONE, s) for s in (140, 100))]
)
def test_an_image_tower_gives_transformers_features(name, side):
    backbone = find_backbone(name).with_preprocessing(width=side, height=side)
    pixels = pictures(backbone)
    expected = TorchEncoder(backbone, "cpu").encode_patches(pixels)
    found = TowerEncoder(backbone, int8=False).encode_patches(pixels)
    for ours, theirs in zip(found, expected, strict=True):
        assert np.abs(unit(ours) - unit(theirs)).max() < 1e-4
        assert np.linalg.norm(ours) == pytest.approx(np.linalg.norm(theirs), rel=1e-4)


def test_int8_dinov2_stays_close_to_fp32():
    backbone = find_backbone(DEFAULT_CLIP_BACKBONE).with_preprocessing(width=140, height=140)
    quick, exact = (
        TowerEncoder(backbone, int8=i).encode(pictures(backbone)) for i in (True, False)
    )
    assert 0.97 < (unit(quick) * unit(exact)).sum(axis=1).min() < 0.99999


def test_the_text_tower_gives_transformers_features(siglip):
    from sportlens.networks.with_torch.text_tower import TorchTextTower

    ours, theirs = SiglipTextTower(siglip), TorchTextTower(siglip)
    assert ours.encode(SENTENCES) == pytest.approx(theirs.encode(SENTENCES), abs=1e-3)

    @given(st.text(st.characters(codec="utf-8", exclude_characters="<▁"), max_size=80))
    def same_tokens(text):
        expected = theirs.token_ids([text]).tolist()
        assert ours.token_ids([text]).tolist() == expected

    same_tokens()


def test_the_shipped_features_are_those_of_the_vocabulary(siglip):
    shipped = text_features.shipped_features()
    assert set(shipped) == set(built_in_sentences()), "run scripts/text_features.py"
    some = np.random.default_rng(0).choice(list(shipped), 9).tolist()
    expected = unit(SiglipTextTower(siglip).encode(some))
    assert np.stack([shipped[each] for each in some]) == pytest.approx(expected, abs=5e-4)


def test_the_built_in_sports_need_no_text_tower(monkeypatch):
    monkeypatch.setenv("SPORTLENS_CACHE", "empty")
    monkeypatch.delattr(SiglipTextTower, "encode")
    assert "tennis" in sportlens.zero_shot().classes
    assert sportlens.zero_shot(["Tennis", "ice_hockey"]).classes == ["Tennis", "ice_hockey"]


def test_text_features_are_keyed_by_the_text_tower():
    Path(tiny_backbone("SiglipModel"), "vocab.json").write_text("{}")
    weights = Path(shutil.copytree("backbone", "other"), "model.safetensors")
    tensors = load_file(weights)
    save_file(tensors | {"text_model.head.bias": tensors["text_model.head.bias"] + 1}, weights)
    first, second = find_backbone("backbone"), find_backbone("other")
    assert first.info.digest == second.info.digest
    assert first.text_digest != second.text_digest


def test_a_copy_of_the_default_backbone_is_recognised(siglip):
    Path("copy").mkdir()
    for file in siglip.folder.iterdir():
        if file.name.endswith(".model"):
            shutil.copyfile(file, Path("copy", file.name))
        else:
            Path("copy", file.name).symlink_to(file)
    assert replace(siglip, folder=Path("copy")).text_digest == siglip.text_digest


@pytest.mark.parametrize(
    "arguments",
    [
        "train data -o m --recipe two-stage --bridge data",
        "train data -o m --backbone resnet18",
        "predict data --backbone openai/clip-vit-base-patch32",
        "predict data --device cuda",
    ],
)
def test_what_needs_torch_says_so_at_once(run, fields, monkeypatch, arguments):
    Path("data").symlink_to(fields)
    monkeypatch.setattr(torch_extra, "PACKAGES", ["not_installed"])
    result = run(*arguments.split())
    assert (result.status, "pip install '.[torch]'" in result.err) == (2, True)
    assert "Training on" not in result.err


@pytest.mark.parametrize("system", ["darwin", "win32"])
def test_auto_imports_no_torch_where_there_is_no_gpu(monkeypatch, system):
    monkeypatch.setattr(torch_extra.platform, "machine", lambda: "x86_64")
    monkeypatch.setitem(sys.modules, "sportlens.networks.with_torch.network", None)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        assert torch_extra.resolved_device("auto") == "cpu"


def test_auto_passes_over_a_gpu_on_which_no_kernel_runs(monkeypatch):
    import torch

    ones = torch.ones

    def on_an_old_card(*shape, device):
        if device != "cpu":
            raise RuntimeError("CUDA error: no kernel image is available for execution")
        return ones(*shape)

    monkeypatch.setattr(torch_extra, "_may_have_gpu", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    torch_extra.resolved_device("auto")  # it imports what it needs before `ones` is replaced
    monkeypatch.setattr(torch, "ones", on_an_old_card)
    assert torch_extra.resolved_device("auto") == "cpu"
    with pytest.raises(sportlens.UsageError, match="'cuda' is not available"):
        torch_extra.resolved_device("cuda")
