"""Builds commits and runs their benchmarks, through asv, in processes that cannot stray."""
