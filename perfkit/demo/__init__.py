"""A scratch project whose history replays a real bf16 regression, tracked for real."""
