"""The graph: small, frozen and free of torch."""
