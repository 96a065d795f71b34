"""What the ONNX and the torch importer share: a builder that folds, and compound ops."""
