"""Runs work over many files, so that it can resume and be spread over a Ray cluster."""
