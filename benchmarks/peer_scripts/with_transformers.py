"""Zero-shot SigLIP 2, as the transformers docs go: with_transformers.py predict DATA MODEL

The class names are encoded once. The pipeline would do that again for every image.
"""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoModel, AutoProcessor
from transformers.image_utils import load_image

CHECKPOINT, BATCH = "google/siglip2-base-patch16-224", 8

if __name__ == "__main__":
    paths = sorted(Path(sys.argv[2]).glob("*/*"))
    names = sorted({path.parent.name for path in paths})
    model, processor = (kind.from_pretrained(CHECKPOINT) for kind in (AutoModel, AutoProcessor))
    texts = [f"this is a photo of {name.replace('_', ' ')}." for name in names]
    with torch.inference_mode():
        tokens = processor(text=texts, padding="max_length", max_length=64, return_tensors="pt")
        classes = torch.nn.functional.normalize(model.get_text_features(**tokens).pooler_output)
        for start in range(0, len(paths), BATCH):
            batch = paths[start : start + BATCH]
            pixels = processor(images=[load_image(str(p)) for p in batch], return_tensors="pt")
            similarities = model.get_image_features(**pixels).pooler_output @ classes.T
            for path, best in zip(batch, similarities.argmax(1).tolist(), strict=True):
                print(json.dumps({"path": str(path), "best": names[best]}))
