"""perfkit's public API: the names in `__all__`, and `perfkit.bench`. All else is private."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that `import perfkit` costs neither torch nor pandas.
_HOMES = {
    "PerfkitError": "perfkit.errors",
    "Alert": "perfkit.tracker.alerts.alert",
    "AlertsResult": "perfkit.tracker.alerts.api",
    "Incident": "perfkit.tracker.alerts.alert",
    "TriageResult": "perfkit.tracker.alerts.api",
    "alerts": "perfkit.tracker.alerts.api",
    "history": "perfkit.tracker.alerts.api",
    "triage": "perfkit.tracker.alerts.api",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'perfkit' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
