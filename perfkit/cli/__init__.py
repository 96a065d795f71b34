"""The command line. A command parses, calls and prints, and imports its job only when it runs."""
