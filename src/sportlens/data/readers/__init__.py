"""Reads each format of label file into samples."""
