"""The process that runs benchmarks for the tracker, inside a build's own Python."""
