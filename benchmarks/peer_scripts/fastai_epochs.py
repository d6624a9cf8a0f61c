"""The peer for training speed: fastai on timm's ResNet-18, all layers, 224 px, batches of 32.

fastai_epochs.py DATA EPOCHS prints each epoch's images per second, validation included.
"""

import json
import sys
import time

from fastai.vision.all import (
    SGD,
    Callback,
    ImageDataLoaders,
    Resize,
    aug_transforms,
    vision_learner,
)


class Stopwatch(Callback):
    def before_epoch(self) -> None:
        self.started = time.perf_counter()

    def after_epoch(self) -> None:
        images = len(self.dls.train) * self.dls.bs  # it drops the last, short batch
        print(json.dumps(images / (time.perf_counter() - self.started)), flush=True)


if __name__ == "__main__":
    warp = aug_transforms(flip_vert=True, max_rotate=90, max_zoom=1.2, max_lighting=0, max_warp=0)
    data = ImageDataLoaders.from_folder(
        sys.argv[1], valid="val", bs=32, item_tfms=Resize(224, "squish"), batch_tfms=warp
    )
    learner = vision_learner(data, "resnet18", opt_func=SGD, cbs=Stopwatch())
    learner.unfreeze()
    with learner.no_bar(), learner.no_logging():
        learner.fit(int(sys.argv[2]), 0.001)
