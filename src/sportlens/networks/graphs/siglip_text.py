"""The text tower of SigLIP 2 B/16 on ONNX Runtime.

Each block is a graph of its own, which is built, run and dropped in turn. Only the rows of the
embedding table that the text needs are read. So little of the tower's 1.1 GB is ever in memory.
That takes a second or two, so a search's words go through one cached graph in int8 instead.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from sentencepiece import SentencePieceProcessor

from sportlens.core.arrays import Floats, Ints
from sportlens.core.parallel import map_threads
from sportlens.networks.backbone import SIGLIP_TEXT_DIGEST, Backbone
from sportlens.networks.graphs.builder import Graph
from sportlens.networks.graphs.sessions import cached_sessions, open_session
from sportlens.networks.graphs.siglip import BLOCKS, HEADS, WIDTH, block_weights
from sportlens.networks.graphs.transformer import Layer, Transformer

LENGTH = 64  # SigLIP was trained on text padded to this length, with no mask
SENTENCES_A_CALL = 3


class SiglipTextTower:
    batch_size = 256

    def __init__(self, backbone: Backbone) -> None:
        self._backbone = backbone
        # The `tokenizers` library gives the same ids, but takes a second and 400 MB to load them.
        model = (backbone.folder / "tokenizer.model").read_bytes()
        self._tokenizer = SentencePieceProcessor(model_proto=model)

    def token_ids(self, sentences: Sequence[str]) -> Ints:
        ids = np.full((len(sentences), LENGTH), self._tokenizer.pad_id())
        for row, sentence in zip(ids, sentences, strict=True):
            own = [*self._tokenizer.encode(sentence)[: LENGTH - 1], self._tokenizer.eos_id()]
            row[: len(own)] = own
        return ids

    def unread_end(self, sentence: str) -> str:
        """Give the end of a sentence that is too long for the tower, which `token_ids` cuts off."""
        end: str = self._tokenizer.decode(self._tokenizer.encode(sentence)[LENGTH - 1 :])
        return end.strip()

    def encode(self, sentences: Sequence[str]) -> Floats:
        x = self._embedded(sentences)
        for number in range(BLOCKS):
            x = _run(partial(self._block, number), x)
        return _run(self._pooled, x[:, -1:])[:, 0]  # the last position stands for the sentence

    def encode_quickly(self, sentence: str) -> Floats:
        features: Floats = self._int8_session.run(None, {"x": self._embedded([sentence])[0]})[0][0]
        return features

    @cached_property
    def _int8_session(self) -> Any:
        def build() -> list[bytes]:
            g = Graph()
            net, x = Transformer(g, HEADS, int8=True), g.input("x", np.float32, [LENGTH, WIDTH])
            for number in range(BLOCKS):
                x = self._block(number, net, x)
            return [g.serialise(self._pooled(net, g("Gather", x, [LENGTH - 1])))]

        return cached_sessions(f"{SIGLIP_TEXT_DIGEST[:16]}-int8-text-1", build)[0]

    def _embedded(self, sentences: Sequence[str]) -> Floats:
        ids = self.token_ids(sentences)
        wanted, places = np.unique(ids, return_inverse=True)
        table = self._backbone.tensor_rows("text_model.embeddings.token_embedding.weight", wanted)
        x: Floats = table[places.reshape(ids.shape)]
        return x + self._tensor("embeddings.position_embedding.weight")

    def _block(self, number: int, net: Transformer, x: str) -> str:
        return net.block(x, block_weights(self._tensor, number))

    def _pooled(self, net: Transformer, x: str) -> str:
        normed = net.norm(x, Layer.named(self._tensor, "final_layer_norm"))
        return net.fp32_linear(normed, Layer.named(self._tensor, "head"))

    def _tensor(self, name: str) -> Floats:
        return self._backbone.tensor(f"text_model.{name}")


def _run(layers: Callable[[Transformer, str], str], x: Floats) -> Floats:
    """Apply some layers to sentences x tokens x `WIDTH`, on all cores."""
    g = Graph()
    output = layers(Transformer(g, HEADS, LENGTH), g.input("x", np.float32, ["rows", WIDTH]))
    session = open_session(g.serialise(output))
    parts = (x[start : start + SENTENCES_A_CALL] for start in range(0, len(x), SENTENCES_A_CALL))
    rows = map_threads(lambda part: session.run(None, {"x": part.reshape(-1, WIDTH)})[0], parts)
    return np.concatenate(rows).reshape(x.shape)
