"""Microkernels that LLVM compiles for this CPU, and the calls that run them on fixed buffers."""
