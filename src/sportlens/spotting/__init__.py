"""Finds the moments at which athletes act, in the record of their poses."""
