"""Models by name or by file, each with inputs to run it on."""
