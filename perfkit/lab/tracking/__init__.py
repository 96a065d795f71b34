"""What the lab adds to the tracker. Nothing here imports torch."""
