"""Measuring on other machines, through an RQ queue on Redis or Valkey."""
