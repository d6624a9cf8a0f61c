"""The peer on a GPU: transformers in bf16, with large pinned batches that processes decode."""

import os
import sys
from pathlib import Path

import torch
from PIL import Image
from torch.utils.data import DataLoader
from transformers import AutoImageProcessor, SiglipVisionModel

from sportlens.core.options import DEFAULT_BACKBONE

processor = AutoImageProcessor.from_pretrained(DEFAULT_BACKBONE)


def pixels(paths: list[Path]) -> torch.Tensor:
    return processor(
        [Image.open(p).convert("RGB") for p in paths], return_tensors="pt"
    ).pixel_values


if __name__ == "__main__":
    device, paths = torch.accelerator.current_accelerator(), sorted(Path(sys.argv[1]).glob("*/*"))
    tower = SiglipVisionModel.from_pretrained(DEFAULT_BACKBONE, dtype=torch.bfloat16).to(device)
    workers = max(len(os.sched_getaffinity(0)) - 2, 1)
    batches = DataLoader(paths, 128, collate_fn=pixels, num_workers=workers, pin_memory=True)
    with torch.inference_mode():
        moved = (batch.to(device, torch.bfloat16, non_blocking=True) for batch in batches)
        print(len(torch.cat([tower(batch).pooler_output for batch in moved]).cpu()))
