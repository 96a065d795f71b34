"""Seeded histories whose true state is known, and nights that are judged against it."""
