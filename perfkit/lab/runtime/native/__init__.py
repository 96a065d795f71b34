"""Loops that LLVM compiles for this CPU, and the jobs that run them on fixed addresses."""
