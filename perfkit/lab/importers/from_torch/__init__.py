"""The parts of the torch importer."""
