"""Alerts: their identity, evidence, status and triage, and the incidents that they form."""
