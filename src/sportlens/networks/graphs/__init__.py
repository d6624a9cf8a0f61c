"""Networks written as ONNX graphs, which run without torch."""
