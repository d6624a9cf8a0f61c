"""AutoGluon, as its quick start goes: with_autogluon.py train|predict DATA MODEL PRESET"""

import json
import sys
from pathlib import Path

import pandas as pd
from autogluon.multimodal import MultiModalPredictor

TIME_LIMIT_S = 1200

if __name__ == "__main__":
    action, data, model, preset = sys.argv[1:]
    paths = sorted(Path(data).glob("*/*"))
    table = pd.DataFrame({"image": map(str, paths), "label": [p.parent.name for p in paths]})
    if action == "train":
        predictor = MultiModalPredictor(label="label", path=model, presets=preset)
        predictor.fit(table, time_limit=TIME_LIMIT_S)
    else:
        answers = MultiModalPredictor.load(model).predict(table[["image"]])
        print()  # its progress bar leaves a line open
        for path, best in zip(paths, answers, strict=True):
            print(json.dumps({"path": str(path), "best": best}))
