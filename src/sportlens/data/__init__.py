"""Reads labels into samples, and divides samples into splits."""
