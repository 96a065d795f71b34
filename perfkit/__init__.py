"""perfkit's public API: the names in `__all__`, and `perfkit.bench`. All else is private."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that `import perfkit` costs neither torch nor pandas.
_HOMES = {
    "PerfkitError": "perfkit.errors",
    "Diagnosis": "perfkit.tracker.doctor.api",
    "doctor": "perfkit.tracker.doctor.api",
    "NightResult": "perfkit.tracker.night.run",
    "nightly": "perfkit.tracker.night.api",
    "report": "perfkit.tracker.report.api",
    "ReportResult": "perfkit.tracker.report.api",
    "Bisection": "perfkit.tracker.storage.records",
    "CompareResult": "perfkit.tracker.verdicts.gate",
    "Comparison": "perfkit.tracker.storage.records",
    "bisect": "perfkit.tracker.jobs",
    "compare": "perfkit.tracker.jobs",
    "run": "perfkit.study.run",
    "RunResult": "perfkit.study.run",
    "VariantResult": "perfkit.study.run",
    "explain": "perfkit.study.explain",
    "Explanation": "perfkit.study.explain",
    "NodeExplanation": "perfkit.study.explain",
    "ablate": "perfkit.study.ablate",
    "Ablation": "perfkit.study.ablate",
    "RuleEffect": "perfkit.study.ablate",
    "NodeProfile": "perfkit.study.profile",
    "Survival": "perfkit.study.boxes",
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
