"""Writes segments out: as lists, pages, editors' files, clips and reels."""
