"""The pull-request gate, which compares a whole suite at two revisions."""
