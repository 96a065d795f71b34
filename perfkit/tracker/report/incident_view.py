"""An incident with all that is known of it, in the words that pages and summaries use."""

import re
import shlex
from dataclasses import dataclass
from functools import cached_property

from perfkit.tracker.alerts.alert import Alert, Incident
from perfkit.tracker.alerts.review import Review
from perfkit.tracker.extension import extension
from perfkit.tracker.formatting import format_commit, format_count
from perfkit.tracker.report.commits import CommitLookup, ShownCommit
from perfkit.tracker.storage.records import Bisection, Comparison, Why
from perfkit.tracker.storage.tables import Evidence

_DIRECTIONS = {"seconds": ("slower", "faster"), "bytes": ("larger", "smaller")}


@dataclass(frozen=True)
class IncidentView:
    incident: Incident
    commits: CommitLookup
    review: Review

    @property
    def path(self) -> str:
        return f"incidents/{self.incident.id}.html"

    @property
    def worst(self) -> Alert:
        return self.incident.alerts[0]

    @property
    def title(self) -> str:
        if self.blamed and self.blamed.subject:
            return self.blamed.subject
        return self.worst.benchmark.partition("(")[0] or self.worst.benchmark

    @property
    def direction(self) -> str:
        """`slower`, `smaller`, `higher` and so on."""
        if self.worst.after is None:
            return "gives no value"
        rose, fell = _DIRECTIONS.get(self.worst.unit, ("higher", "lower"))
        return rose if self.worst.after > self.worst.before else fell

    @property
    def state(self) -> str:
        """The status, unless something else says better why nobody need act."""
        is_undecided = self.incident.status in ("suspected", "confirmed")
        if self.incident.is_open or not is_undecided:
            return self.incident.status
        if self.incident.kind == "improvement":
            return "improvement"
        return "muted" if self.worst.muted else "retired"

    @cached_property
    def blamed(self) -> ShownCommit | None:
        """The culprit, or the one commit that separates the two measurements."""
        incident = self.incident
        if incident.culprit:
            return self.commits[incident.culprit]
        is_alone = self.commits.is_parent(incident.good, incident.bad)
        return self.commits[incident.bad] if is_alone and self.worst.shape != "creep" else None

    @cached_property
    def _found(self) -> list[Evidence]:
        return [each for alert in self.incident.alerts for each in self.review.log(alert).current]

    @cached_property
    def bisection(self) -> Bisection | None:
        """The one that says most: with an extension's details, else with a culprit."""
        made = [each.bisection for each in self._found if each.bisection]
        return max(
            made,
            key=lambda each: (bool(each.why and each.why.graph), bool(each.culprit)),
            default=None,
        )

    @property
    def why(self) -> Why | None:
        return self.bisection.why if self.bisection else None

    @property
    def why_line(self) -> str:
        if self.why:
            return _in_a_line(self.why, self.worst.kind == "regression")
        if self.bisection and self.bisection.candidates:
            return f"Narrowed to {format_count(len(self.bisection.candidates), 'commit')}."
        return f"Also changed here: {self.worst.event}" if self.worst.event else ""

    @property
    def paired_runs(self) -> list[tuple[str, Comparison]]:
        """The best-sampled runs, one a benchmark, and then the check of the culprit."""
        ends = [each.ends for each in self._found if each.ends]
        runs = [
            ("The bad end against the good.", run)
            for run in sorted(ends, key=lambda run: -run.pairs)[:3]
        ]
        check = self.bisection.confirmation if self.bisection else None
        if check and check not in ends:
            runs.append(("The culprit against its parent.", check))
        return [(heading, run) for heading, run in runs if run.before and run.after]

    @property
    def commands(self) -> list[tuple[str, str]]:
        incident = self.incident
        good, bad = format_commit(incident.good), format_commit(incident.bad)
        bench = ["--bench", _readable_pattern(self.worst.benchmark)]
        culprit = incident.culprit and format_commit(incident.culprit)
        ends = [f"{culprit}~1", culprit] if culprit else [good, bad]
        commands = [("Measure both sides in alternation:", ["compare", *ends, *bench])]
        if not self.blamed:
            commands.append(("Find the commit:", ["bisect", good, bad, *bench]))
        if incident.is_open:
            commands.append(
                ("Keep the change:", ["triage", "accept", incident.id, "--note", "why"])
            )
        return [(purpose, shlex.join(["perfkit", *words])) for purpose, words in commands]


def _readable_pattern(benchmark: str) -> str:
    """Escapes only what it must, and has a dot for each quote, which the shell would mangle."""
    escaped = re.sub(r"[\\^$*+?.|()\[\]{}]", r"\\\g<0>", benchmark)
    return f"^{escaped}$".replace("'", ".")


def _in_a_line(why: Why, is_regression: bool) -> str:
    findings = extension().findings(why.graph, is_regression=is_regression) if why.graph else []
    if not findings:
        more = f" and {len(why.files) - 3} more" if len(why.files) > 3 else ""
        findings.append(f"changed {', '.join(why.files[:3]) or 'no file'}{more}")
    line = "; ".join(findings)
    return f"{line[0].upper()}{line[1:]}."
