"""Tell the sport or stroke in images and video, and learn new classes from a few labels.

Example:
    sportlens.train("photos", "model")
    print(sportlens.load("model").predict("match.jpg").label)
"""

import lazy_loader

# The public names are listed in __init__.pyi. Each is imported when it is first used, so that
# `sportlens --help` loads no numerical library.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
