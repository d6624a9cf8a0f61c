"""Telling which reference a video or a stream copies. docs/identify.md has the method."""
