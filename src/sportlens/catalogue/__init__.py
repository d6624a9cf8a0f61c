"""The index of an archive, and searching it by words or by a picture."""
