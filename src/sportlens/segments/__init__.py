"""Timelines of long videos, their formats and their clips."""
