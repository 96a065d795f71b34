"""What asv has no place for, kept in one SQLite file."""
