"""fastai, as its vision tutorial goes: with_fastai.py train|predict DATA MODEL"""

import json
import sys
from pathlib import Path

from fastai.vision.all import (
    ImageDataLoaders,
    Resize,
    aug_transforms,
    error_rate,
    get_image_files,
    load_learner,
    set_seed,
    vision_learner,
)

if __name__ == "__main__":
    action, data, model = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    if action == "train":
        set_seed(0)
        loaders = ImageDataLoaders.from_folder(
            data, valid_pct=0.2, seed=0, bs=32, item_tfms=Resize(224), batch_tfms=aug_transforms()
        )
        learner = vision_learner(loaders, "resnet50", metrics=error_rate, path=model)
        with learner.no_bar():
            learner.fine_tune(4)
        model.mkdir(exist_ok=True)
        learner.export()
    else:
        learner, paths = load_learner(model / "export.pkl"), get_image_files(data)
        with learner.no_bar():
            scores, _ = learner.get_preds(dl=learner.dls.test_dl(paths))
        for path, best in zip(paths, scores.argmax(1).tolist(), strict=True):
            print(json.dumps({"path": str(path), "best": learner.dls.vocab[best]}))
