"""The database of events, screenshots and references, and its migrations."""
