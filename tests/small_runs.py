"""Small networks and recipes, for the tests of fine-tuning."""

import os
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file

from sportlens.networks.backbone import find_backbone
from sportlens.networks.with_torch.network import Network
from sportlens.networks.with_torch.saving import as_backbone


@cache
def _with_random_weights(name):
    torch.manual_seed(0)
    backbone = find_backbone(name, pretrained=False)
    return as_backbone(Network(backbone, pretrained=False), backbone)


def tiny(name="test_resnet"):
    """The folder of one of timm's test networks, for a test that needs no learnt features."""
    return str(_with_random_weights(name).folder)


def own_recipe(*steps, top=""):
    tables = ", ".join(f"{{ {step} }}" for step in steps)
    Path("own.toml").write_text(f'{top}\n[[stages]]\ndata = "target"\nsteps = [{tables}]')
    return "own.toml"


def weights(folder):
    return load_file(Path(folder, "backbone/model.safetensors"))


def same(one, other):
    return all(np.array_equal(one[name], other[name]) for name in one)


def forget_stages():
    shutil.rmtree(Path(os.environ["SPORTLENS_CACHE"], "stages"))
