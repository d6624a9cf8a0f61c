"""Turns a video into a record of its athletes: their tracks, the cuts, and the sound's onsets."""
