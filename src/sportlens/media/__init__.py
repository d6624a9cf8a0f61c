"""Files to upright RGB pictures. The only user of the decoders."""
