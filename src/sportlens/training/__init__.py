"""Learning classes from labelled samples."""
