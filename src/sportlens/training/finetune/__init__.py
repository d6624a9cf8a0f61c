"""The papers' trainer, which changes a backbone's weights. It needs the `torch` extra."""
