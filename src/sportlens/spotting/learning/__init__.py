"""Trains a spotter from tagged moments."""
