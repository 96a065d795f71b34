"""Says why a commit changed a benchmark."""
