"""Fetches live video over HTTP with our own client, so that FFmpeg is handed only bytes."""
