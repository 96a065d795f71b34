"""What a run really touched, and what follows from it: whether the right code ran, and changed."""
