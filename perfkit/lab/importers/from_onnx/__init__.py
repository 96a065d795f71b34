"""The parts of the ONNX importer."""
