"""Provides what every package needs: safe writing, the cache, threads, messages and errors."""
