"""Checking labelled data, and building image sets from videos."""
