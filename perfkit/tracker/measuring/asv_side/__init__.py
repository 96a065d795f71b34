"""Code that imports asv. It runs in a process of its own, since asv owns its directory and output."""
