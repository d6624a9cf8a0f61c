"""Live streams: following them, identifying their content, the store, and the server."""
