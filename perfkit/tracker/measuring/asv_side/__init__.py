"""Code that imports asv. It has a process to itself, since asv owns its directory and output."""
