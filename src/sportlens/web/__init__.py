"""The HTTP server: its API, its guards and its page."""
