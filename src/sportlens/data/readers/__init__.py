"""Label files, each read into the one sample type."""
