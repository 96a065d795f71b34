"""Alerts: their lives from night to night, triage and incidents."""
