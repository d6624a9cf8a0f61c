"""The text tower of any SigLIP or CLIP backbone, through transformers."""

from collections.abc import Sequence

import torch
import transformers

from sportlens.core.arrays import Floats
from sportlens.networks.backbone import Backbone
from sportlens.networks.with_torch.network import load_pretrained, loading


class TorchTextTower:
    batch_size = 16

    def __init__(self, backbone: Backbone) -> None:
        with loading(backbone):
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(backbone.folder)
            self._model = load_pretrained(transformers.AutoModel, backbone)

    def token_ids(self, sentences: Sequence[str]) -> torch.Tensor:
        # SigLIP was trained on text padded to full length, unmasked, and reads the last position.
        ids: torch.Tensor = self._tokenizer(
            list(sentences),
            padding="max_length",
            truncation=True,
            max_length=self._model.config.text_config.max_position_embeddings,
            return_tensors="pt",
        ).input_ids
        return ids

    @torch.inference_mode()
    def encode(self, sentences: Sequence[str]) -> Floats:
        output = self._model.get_text_features(self.token_ids(sentences))
        features: Floats = output.pooler_output.numpy()
        return features
