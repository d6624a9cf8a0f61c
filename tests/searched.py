"""Videos and indexes for the tests of search."""

from contextlib import closing
from pathlib import Path

import numpy as np
from playground import page_of_text
from synthetic import draw

from sportlens.catalogue.database import Catalogue
from sportlens.catalogue.shots import SHOT, Content, packed


def scenes(*parts):
    """The frames of a video at five a second. Each part is a sport or None, and its seconds."""
    pictures = [(draw(sport, "train 0") if sport else page_of_text(), s) for sport, s in parts]
    return [picture.resize((320, 180)) for picture, seconds in pictures for _ in range(5 * seconds)]


def enter_photos(paths, label, store="sportlens-store"):
    """Put photos that do not exist into an index, which is much quicker than indexing real ones."""
    shots, vectors = np.zeros(1, SHOT), packed(np.ones((1, 768), np.float32))
    shots["score"] = 0.5
    with closing(Catalogue(Path(store))) as catalogue, catalogue.transaction():
        for path in map(str, paths):
            content = catalogue.add_content(path, "", Content(True, shots, [label], vectors, []))
            catalogue.set_file(path, "", content)
