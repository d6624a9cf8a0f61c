"""Backbones, heads and the model folder."""
