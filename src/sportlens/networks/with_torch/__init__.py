"""Networks that run on torch. They need the `torch` extra."""
