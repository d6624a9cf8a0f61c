"""Labels to samples, and samples to splits."""
