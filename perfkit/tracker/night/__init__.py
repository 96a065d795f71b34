"""The nightly run: measure new commits, then look into what moved."""
