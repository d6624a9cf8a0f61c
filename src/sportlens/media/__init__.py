"""Decodes files and streams to upright RGB pictures. No other package uses the decoders."""
