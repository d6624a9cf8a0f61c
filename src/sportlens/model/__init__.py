"""A model: its encoder, its head, its folder and its predictions."""
