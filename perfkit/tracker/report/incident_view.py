"""An incident with all that is known of it, in the words that pages and summaries use."""

import re
import shlex
from dataclasses import dataclass
from functools import cached_property

from perfkit.tracker.alerts.alert import Alert, Incident
from perfkit.tracker.alerts.review import Review
from perfkit.tracker.alerts.text import format_caveat
from perfkit.tracker.extension import extension
from perfkit.tracker.formatting import format_commit, format_count, format_packages
from perfkit.tracker.history.source import Source
from perfkit.tracker.project import CONFIG_NAMES
from perfkit.tracker.report.commits import CommitLookup, PatchLine, ShownCommit
from perfkit.tracker.report.incident_log import Entry, timeline
from perfkit.tracker.storage.records import Bisection, Comparison, PackageChange, Why
from perfkit.tracker.storage.tables import Evidence

_DIRECTIONS = {"seconds": ("slower", "faster"), "bytes": ("larger", "smaller")}


@dataclass(frozen=True)
class IncidentView:
    incident: Incident
    review: Review
    commits: CommitLookup
    source: Source
    gains: list[Alert]
    """What the same commit made better."""

    @property
    def path(self) -> str:
        return f"incidents/{self.incident.id}.html"

    @property
    def worst(self) -> Alert:
        return self.incident.alerts[0]

    @property
    def standing(self) -> list[Alert]:
        """The alerts that a summary counts: the open ones, or else those not dismissed."""
        alerts = self.incident.alerts
        kept = [each for each in alerts if each.status != "dismissed"]
        return [each for each in alerts if each.is_open] or kept or [self.worst]

    @property
    def recorded(self) -> Alert | None:
        """The worst alert as the history alone shows it, if it does."""
        entry = self.review.entry(self.worst)
        if seen := entry.finding.seen:
            return self.worst.model_copy(update={"ratio": seen.ratio, "paired": None})
        return None if entry.evidence else self.worst

    @property
    def fixed_after(self) -> str | None:
        """The other end of the range that holds the fix, where only a paired run has shown it."""
        entry = self.review.entry(self.worst)
        payer = entry.finding.payments[-1] if entry.fix else None
        books = self.review.series[self.worst.series].books
        is_range = payer and payer.step and not (payer.seen or books.commit_of(payer))
        return books.line.ends(payer.span)[0] if payer and is_range else None

    @property
    def title(self) -> str:
        if self.incident.cause == "environment":
            if len(self.packages) > 2:
                first, second, *others = (each.name for each in self.packages)
                return f"A change of {first}, {second} and {len(others)} more packages"
            return format_packages(self.packages) or "A change of packages"
        if self.blamed and self.blamed.subject:
            return self.blamed.subject
        return self.worst.benchmark.partition("(")[0] or self.worst.benchmark

    @property
    def direction(self) -> str:
        """`slower`, `smaller`, `higher` and so on."""
        before, after = self.worst.values
        if after is None:
            return "gives no value"
        rose, fell = _DIRECTIONS.get(self.worst.unit, ("higher", "lower"))
        word = rose if after > before else fell
        return (
            f"seems {word}" if self.worst.status == "suspected" and not self.worst.paired else word
        )

    @property
    def state(self) -> str:
        """The status, unless something else says better why nobody need act."""
        if self.incident.is_open or not self.worst.is_undecided:
            return self.incident.status
        if self.incident.kind == "improvement":
            return "unpaired" if self.worst.is_unpaired_gain else "improvement"
        return "muted" if self.worst.muted else "retired"

    @cached_property
    def blamed(self) -> ShownCommit | None:
        """The culprit, or the one commit that separates the two measurements."""
        incident = self.incident
        if incident.culprit:
            return self.commits[incident.culprit]
        is_suspect = incident.cause == "commit" and self.worst.shape != "creep"
        is_suspect = is_suspect and not (self.worst.is_unpaired_gain or self.worst.unpaired)
        is_alone = self.commits.is_parent(incident.good, incident.bad)
        return self.commits[incident.bad] if is_suspect and is_alone else None

    @property
    def last_decision(self) -> int:
        entries = map(self.review.entry, (*self.incident.alerts, *self.gains))
        return max((each.id or 0 for entry in entries for each in entry.decisions), default=0)

    @property
    def last_measured(self) -> float:
        """When its alerts were last paired or bisected, other than in passing."""
        runs = (
            each for alert in self.incident.alerts for each in self.review.entry(alert).evidence
        )
        return max((each.at or 0 for each in runs if each.source != "anchor"), default=0)

    @cached_property
    def timeline(self) -> list[Entry]:
        return timeline(self.incident, self.review, self.gains)

    @cached_property
    def bisection(self) -> Bisection | None:
        """The one that says most: with details or a profile, with a culprit, or the newest."""
        found = (self.review.entry(alert).explanation for alert in self.incident.alerts)
        made = [each.bisection for each in found if each and each.bisection]
        if self.worst.shape == "failure":
            made = [each for each in made if each.benchmark == self.worst.benchmark]
        # What one benchmark's bisection failed to find says nothing of another's change.
        tried = [each.bisection for each in self.review.entry(self.worst).current if each.bisection]
        return max(made or tried[-1:], key=lambda each: _detail(each.why), default=None)

    @property
    def why(self) -> Why | None:
        return self.bisection.why if self.bisection else None

    @property
    def patch(self) -> list[PatchLine]:
        """The blamed commit's changes, with the files that its profile names first."""
        named = [each.file for each in self.why.functions if each.edited] if self.why else []
        return self.commits.patch(self.blamed.hash, named) if self.blamed else []

    @property
    def packages(self) -> list[PackageChange]:
        return (self.why.packages if self.why else []) or self.incident.packages

    @property
    def why_line(self) -> str:
        worst, line = self.worst, ""
        if self.incident.cause == "environment":
            log = self.review.entry(worst)
            line = "The packages changed here."
            if log.proof:
                line = "At one and the same commit, the new packages are worse than the old."
            elif any(each.is_environment and each.step and each.step.note for each in log.evidence):
                line += " The old ones cannot be installed again, so no paired run can confirm it."
        elif self.why:
            line = _in_a_line(self.why, worst.kind == "regression")
        elif self.bisection and self.bisection.candidates:
            line = f"Narrowed to {format_count(len(self.bisection.candidates), 'commit')}."
        elif worst.event:
            line = f"Also changed here: {worst.event}."
        return f"{line} {self._caveat()}".strip()

    @property
    def proof(self) -> tuple[Evidence, Comparison] | None:
        """The paired run that the worst alert's figures come from."""
        log = self.review.entry(self.worst)
        runs = [(each, each.step) for each in log.evidence if each.step]
        return next(
            (
                pair
                for pair in runs[::-1]
                if self.worst.paired and pair[1].ratio == self.worst.ratio
            ),
            None,
        )

    @property
    def paired_runs(self) -> list[tuple[str, Comparison]]:
        """The worst alerts' newest runs that settled anything, then the check of the culprit."""
        runs = []
        for alert in self.incident.alerts:
            logged = self.review.entry(alert).evidence
            made = [each for each in logged if each.ends and each.ends.pairs]
            settled = [each for each in made if each.ends and each.ends.verdict != "inconclusive"]
            for each in (settled or made)[-1:]:
                good, bad = self.commits[each.good].short, self.commits[each.bad].short
                heading = f"{bad} against {good}."
                if each.is_environment:
                    heading = f"The new packages against the old, at {bad}."
                runs.append((heading, each.ends))
        runs = runs[:3]
        check = self.bisection.confirmation if self.bisection and self.bisection.culprit else None
        if check not in (run for _, run in runs):
            runs.append(("The culprit against its parent.", check))
        return [(heading, run) for heading, run in runs if run and run.before and run.after]

    @property
    def commands(self) -> list[tuple[str, str]]:
        """Commands that run as they stand, in the folder of the configuration."""
        incident, project = self.incident, self.source.project
        where = ["--csv" if self.source.is_csv else "--results", self.source.path.name]
        config = []
        if project and project.config_path.name not in CONFIG_NAMES:
            config = ["--config", str(project.config_path.relative_to(project.root))]
        is_own = project is not None and project.results_dir == self.source.path
        commands = [
            (purpose, [*words, "--bench", _readable_pattern(self.worst.benchmark), *config])
            for purpose, words in self._measuring_commands()
            if not self.source.is_csv
        ]
        if incident.is_open:
            purpose = "Keep the change:" if is_own else f"Keep the change, beside {where[1]}:"
            words = ["triage", "accept", incident.id, "--note", "why"]
            commands.append((purpose, [*words, *(config if is_own else where)]))
        return [(purpose, shlex.join(["perfkit", *words])) for purpose, words in commands]

    def _measuring_commands(self) -> list[tuple[str, list[str]]]:
        incident = self.incident
        is_unbuilt = self.worst.latest_environment.startswith("source-tree")
        options = ["--no-build"] if is_unbuilt else []
        history = self.review.history
        if environment := history.environment_to_name(history.series_by_key[self.worst.series]):
            options += ["--environment", environment]
        machine = history.machines.get(self.worst.machine)
        for night in machine.nights[::-1] if machine else ():
            if python := night.pythons.get(self.worst.latest_environment):
                options += ["--python", python]
            if python or night.measured:
                break
        good, bad = format_commit(incident.good), format_commit(incident.bad)
        commands = []
        if incident.cause == "environment":
            # Only an environment that perfkit builds can be given another version of a package.
            releases = [
                (each.name, [old, new, "--package", each.name, "--at", bad, *options])
                for each in self.packages
                if (old := each.before or "")[:1].isdigit()
                and (new := each.after or "")[:1].isdigit()
                if each.name != "python" and not is_unbuilt
            ]
            commands = [
                *((f"Measure both releases of {n}:", ["compare", *w]) for n, w in releases[:3]),
                *((f"Find the release of {n}:", ["bisect", *w]) for n, w in releases[:1]),
            ]
            # Until a paired run blames the packages, the commits are suspects too.
            if good == bad or self.proof:
                return commands
        culprit = incident.culprit and format_commit(incident.culprit)
        ends = [f"{culprit}~1", culprit] if culprit else [good, bad]
        commands.append(("Measure both commits in alternation:", ["compare", *ends, *options]))
        if not self.blamed:
            commands.append(("Find the commit:", ["bisect", good, bad, *options]))
        return commands

    def _caveat(self) -> str:
        worst, log = self.worst, self.review.entry(self.worst)
        if caveat := format_caveat(worst, in_full=True):
            return caveat
        if worst.is_unpaired_gain:
            return "Only recorded values show it, as they would a faster machine."
        if worst.kind != "regression" or any(
            each.step and each.step.verdict != "inconclusive" for each in log.evidence
        ):
            return ""
        if worst.status == "dismissed" and not log.decisions:
            return "Later values did not bear it out, and no paired run has settled it."
        series = self.review.series[worst.series].series
        change = log.finding.seen
        if series.declaration.exact or worst.shape == "failure":
            return ""
        if worst.status == "fixed":
            return "The values came back, and no paired run has told whether it was real."
        if (
            worst.is_open
            and change
            and change.shape == "step"
            and change.bad == series.positions[-1]
        ):
            return "Only the newest value shows it, so it may be an outlier."
        return ""


def _readable_pattern(benchmark: str) -> str:
    """Escapes only what it must, and has a dot for each quote, which the shell would mangle."""
    escaped = re.sub(r"[\\^$*+?.|()\[\]{}]", r"\\\g<0>", benchmark)
    return f"^{escaped}$".replace("'", ".")


def _detail(why: Why | None) -> tuple[bool, bool]:
    return bool(why and why.graph), bool(why and why.functions)


def _in_a_line(why: Why, is_regression: bool) -> str:
    findings = extension().findings(why.graph, is_regression=is_regression) if why.graph else []
    # The benchmark's own details are more exact than its profile, which has a section of its own.
    summary = why.profile.summary if why.functions and why.profile and not findings else ""
    if why.packages:
        findings.append(f"it brings {format_packages(why.packages, 3)}")
    if summary and not findings:
        return summary
    if not findings:
        more = f" and {len(why.files) - 3} more" if len(why.files) > 3 else ""
        findings.append(f"changed {', '.join(why.files[:3]) or 'no file'}{more}")
    line = "; ".join(findings)
    return f"{line[0].upper()}{line[1:]}. {summary}".rstrip()
