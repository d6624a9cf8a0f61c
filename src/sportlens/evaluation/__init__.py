"""Computes metrics, draws plots and writes reports."""
