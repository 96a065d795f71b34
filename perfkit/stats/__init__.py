"""Estimates and stopping rules, for both halves of perfkit."""
