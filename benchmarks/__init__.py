"""The asv suite. It runs against old commits too, so it uses nothing but `perfkit.bench`."""
