"""Fine-tunes a backbone's weights as the papers do. It needs the `torch` extra."""
