"""Pretrained weights, and how to run them."""
