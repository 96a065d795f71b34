"""The report: a static site, figures and a summary, made from a history and its review."""
