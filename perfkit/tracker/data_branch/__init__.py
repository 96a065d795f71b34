"""Keeps a project's results and store on a git branch, so that they outlive any one machine."""
