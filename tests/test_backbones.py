import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from drawn import LAYOUTS, tiny_backbone
from safetensors.numpy import load_file, save_file
from synthetic import draw

import sportlens
from sportlens.core.options import Runtime
from sportlens.model.encoders import make_encoder
from sportlens.networks.backbone import find_backbone


@pytest.mark.parametrize("architecture", LAYOUTS)
def test_hugging_face_layouts_train_save_and_load(architecture, fields):
    model = sportlens.train(fields / "train", backbone=tiny_backbone(architecture))
    model.save("model")
    assert model.parts.head.weight.shape == (4, LAYOUTS[architecture][1])
    assert not any("text" in name for name in load_file("model/backbone/model.safetensors"))
    picture = draw("soccer", 0)
    assert sportlens.load("model").predict(picture).scores == pytest.approx(
        model.predict(picture).scores, abs=1e-5
    )


def test_bfloat16_weights(fields):
    backbone = tiny_backbone("Dinov2Model", torch.bfloat16)
    sportlens.train(fields / "train", backbone=backbone).save("model")
    assert sum(sportlens.load("model").predict(draw("chess", 0)).scores.values()) == pytest.approx(
        1
    )


def test_missing_weights_are_never_made_up(fields):
    path = Path(tiny_backbone("Dinov2Model"), "model.safetensors")
    save_file({k: v for k, v in load_file(path).items() if k != "layernorm.weight"}, path)
    with pytest.raises(sportlens.ModelError, match=r"lack layernorm\.weight"):
        sportlens.train(fields / "train", backbone="backbone")


def test_pickled_weights_are_refused():
    Path(tiny_backbone("Dinov2Model"), "model.safetensors").rename("backbone/pytorch_model.bin")
    with pytest.raises(sportlens.ModelError, match="pickled"):
        find_backbone("backbone")


def test_timm_features_are_timms_own():
    import timm

    backbone = find_backbone("resnet18")
    assert backbone.info.name == "timm/resnet18.a1_in1k"
    pixels = np.stack([backbone.info.preprocessing.pixels(draw("soccer", 0))])
    normalised = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    network = timm.create_model("resnet18", pretrained=True, num_classes=0).eval()
    expected = network(torch.from_numpy(normalised).float().permute(0, 3, 1, 2)).detach()
    encoder = make_encoder(backbone, Runtime("cpu", "auto"))
    assert encoder.name == "fp32"  # the fast path is for verified weights alone
    np.testing.assert_allclose(encoder.encode(pixels), expected, atol=1e-4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_cuda_agrees_with_the_cpu(small_model):
    picture = draw("tennis", 0)
    on_gpu = sportlens.load(small_model, device="cuda").predict(picture).scores
    on_cpu = sportlens.load(small_model, device="cpu").predict(picture).scores
    assert on_gpu == pytest.approx(on_cpu, abs=0.01)


@pytest.mark.parametrize(
    ("name", "message"), [("resnot18", "not a timm model"), ("/no/such/folder", "not a folder")]
)
def test_a_wrong_name_is_explained(name, message):
    with pytest.raises(sportlens.ModelError, match=message):
        find_backbone(name)


def test_a_failed_download_says_what_to_do():
    draw("soccer", 0).save("x.png")
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": "empty"}
    command = [sys.executable, "-m", "sportlens", "predict", "x.png"]
    done = subprocess.run(command, env=offline, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "hf download google/siglip2-base-patch16-224" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("recipe", ["default", "one-stage"])
def test_a_size_that_the_backbone_cannot_take(fields, recipe):
    backbone = tiny_backbone("SiglipModel")
    with pytest.raises(sportlens.UsageError, match="image size of 64 x 64"):
        sportlens.train(fields, recipe=recipe, backbone=backbone, image_size=64)


def test_downloading_sends_no_telemetry(monkeypatch):
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    find_backbone("resnet18")
    assert constants.HF_HUB_DISABLE_TELEMETRY
