"""The peer for speed: the transformers pipeline on the same weights, at its best.

Its zero-shot pipeline encodes every label again for each image, which would be an easy win. This
runs the image tower alone, in batches, as an image-classification pipeline. The head is untrained:
only the time matters.
"""

import sys
from pathlib import Path

from transformers import pipeline

from sportlens.core.options import DEFAULT_BACKBONE

if __name__ == "__main__":
    paths = [str(path) for path in sorted(Path(sys.argv[1]).glob("*/*"))]
    classify = pipeline("image-classification", model=DEFAULT_BACKBONE, device="cpu")
    print(len(classify(paths, batch_size=8)))
