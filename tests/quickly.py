"""Makes models of moments learn the invented rallies quickly. As a script, it is the command."""

import sys

QUICKLY = (sys.executable, __file__)


def learn_quickly(put):
    """Stick figures need few updates, and are unlike anything that the built-in model knows."""
    from sportlens.spotting.learning import networks, train

    put(networks, "UPDATES", (130, 130))
    put(train, "starting_point", lambda: None)


if __name__ == "__main__":
    from sportlens.cli import main

    learn_quickly(setattr)
    main()
