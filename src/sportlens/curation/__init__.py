"""Checks labelled data, and builds image sets from videos."""
