"""The text half of a SigLIP or CLIP backbone."""

import torch
import transformers

from sportlens.core.arrays import Floats
from sportlens.networks.backbone import Backbone
from sportlens.networks.with_torch.network import load_pretrained, loading


class TextTower:
    def __init__(self, backbone: Backbone) -> None:
        with loading(backbone):
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(backbone.folder)
            self._model = load_pretrained(transformers.AutoModel, backbone)

    @torch.inference_mode()
    def encode(self, sentences: list[str]) -> Floats:
        # SigLIP was trained on text padded to full length, unmasked, and reads the last position.
        tokens = self._tokenizer(
            [sentence.encode(errors="replace").decode() for sentence in sentences],
            padding="max_length",
            truncation=True,
            max_length=self._model.config.text_config.max_position_embeddings,
            return_tensors="pt",
        )
        features: Floats = self._model.get_text_features(tokens.input_ids).pooler_output.numpy()
        return features
