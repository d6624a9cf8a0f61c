"""Write the text features that ship with the package. Run it after changing the vocabulary."""

from pathlib import Path

from sportlens.core.options import DEFAULT_BACKBONE
from sportlens.model.zero_shot import built_in_sentences
from sportlens.networks.backbone import find_backbone
from sportlens.networks.text_features import SHIPPED, computed_features, packed_features

if __name__ == "__main__":
    features = computed_features(find_backbone(DEFAULT_BACKBONE), built_in_sentences())
    Path(str(SHIPPED)).write_bytes(packed_features(features))
    print(f"Wrote the features of {len(features)} sentences to {SHIPPED}")
