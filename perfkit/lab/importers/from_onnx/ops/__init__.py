"""ONNX ops, a family to a file. Every module here is found and imported on first use."""
