"""Makes alerts of a series' books: with their ids, their status, and what bears on each."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from perfkit.tracker.alerts.alert import Alert, Status
from perfkit.tracker.alerts.books import Books, Finding, releases
from perfkit.tracker.alerts.fit import bits
from perfkit.tracker.alerts.identity import Remembered, fresh_id, recall, recognise
from perfkit.tracker.storage.records import Comparison
from perfkit.tracker.storage.tables import Decision, Evidence, Shape, StoredAlert

_DECIDED: dict[str, Status] = {"accept": "accepted", "dismiss": "dismissed"}


@dataclass
class SeriesRecords:
    """What the store holds about one series. Each list is oldest first."""

    evidence: list[Evidence] = field(default_factory=list)
    foreign: list[Evidence] = field(default_factory=list)
    """The benchmark's bisections on machines that have no series of it."""
    alerts: dict[str, StoredAlert] = field(default_factory=dict)
    linked: dict[str, list[Evidence]] = field(default_factory=lambda: defaultdict(list))
    decisions: dict[str | None, list[Decision]] = field(default_factory=lambda: defaultdict(list))
    """By the alert's id. Those on the whole series have none."""


@dataclass(eq=False)
class Entry:
    """An alert with all that bears on it."""

    alert: Alert
    finding: Finding
    evidence: list[Evidence]
    decisions: list[Decision]
    proof: tuple[Evidence, Comparison] | None
    """The paired run that shows the change best."""
    explanation: Evidence | None
    """The newest bisection that named its commit or package."""
    fix: tuple[Evidence, Comparison] | None
    """The paired run that shows its fix, where the history alone does not."""
    rewritten: set[str]
    """The commits of the evidence that an amend or a rebase has since replaced."""

    @property
    def current(self) -> list[Evidence]:
        """The evidence whose commits still exist."""
        return [each for each in self.evidence if (each.culprit or each.bad) not in self.rewritten]

    @property
    def is_masked(self) -> bool:
        is_hidden = self.finding.is_masked or (
            self.finding.packages and self.alert.kind != "regression"
        )
        return bool(is_hidden and not self.decisions)


def entries(
    books: Books, records: SeriesRecords, excluded: frozenset[str], muted: bool
) -> Iterator[Entry]:
    """A stored alert that nothing shows any longer stays, if it was ever open or decided."""
    known = [
        recall(books, stored, records.linked.get(stored.id, []))
        for stored in records.alerts.values()
    ]
    matched, taken = recognise(books, known), set(records.alerts)
    series = books.series
    # Ids come from the benchmark's first name, so that they survive a rename.
    key = series.key._replace(benchmark=(*series.former_benchmarks, series.key.benchmark)[0])
    for found in books.findings:
        old = matched.get(found)
        writer = _Writer(books, records, found, old, muted)
        if old:
            yield writer.entry(old.stored.id)
        elif not found.is_cleared or (found.kind == "regression" and writer.was_suspect):
            upgrade = sorted(releases(found.packages)) if found.span.low == found.span.high else []
            taken.add(alert_id := fresh_id(taken, key, writer.bad, found.kind, *upgrade))
            yield writer.entry(alert_id)
    for old in sorted(set(known) - set(matched.values()), key=lambda each: each.stored.id):
        stored = old.stored
        was_seen = stored.suspected_at or records.linked.get(stored.id) or stored.shape == "failure"
        is_part = not old.is_gone and any(
            each.step and each.kind == stored.kind and each.step.commits & bits(old.was.span)
            for each in books.findings
        )
        stays = stored.raised or (was_seen and stored.kind == "regression" and not is_part)
        stays = stays or old.was.span in books.suspected
        if records.decisions.get(stored.id) or (
            stays and excluded.isdisjoint((stored.good, stored.bad))
        ):
            yield _Writer(books, records, old.was, old, muted).entry(stored.id)


class _Writer:
    def __init__(
        self,
        books: Books,
        records: SeriesRecords,
        found: Finding,
        old: Remembered | None,
        muted: bool,
    ) -> None:
        self._books, self._records, self._found, self._muted = books, records, found, muted
        self._old = old
        self._is_ghost = old is not None and old.was is found
        """Whether only the store still knows of it."""
        commits = (found.step.commits if found.step else bits(found.span)) if books.runs else 0
        self._runs = [run for run in books.runs if run.commits & commits]
        self._direct = [run.result for run in self._runs if run.span == found.span]
        self.good, self.bad = self._ends()

    @property
    def was_suspect(self) -> bool:
        """Whether the history raised it in vain, though its commits differ in what runs."""
        found = self._found
        steps = (at for at in self._books.fit.steps if at is not found.step and at.proof)
        if any(at.size * found.size > 0 and at.commits & bits(found.span) for at in steps):
            return False
        return bool(found.seen) and all(at.result.basis != "unchanged" for at in self._runs)

    def entry(self, alert_id: str) -> Entry:
        found, series, rank = self._found, self._books.series, self._books.line.rank
        linked, decisions = (
            self._records.linked.get(alert_id, []),
            self._records.decisions.get(alert_id, []),
        )
        # Every later night's run covers it too, as long as the anchor stays.
        quiet = [at.evidence for at in self._runs if at.evidence.source == "anchor"][1:]
        telling = [
            at.evidence for at in self._runs if at.result.has_moved or at.evidence not in quiet
        ]
        evidence = [*{each.id: each for each in (*linked, *telling, *found.upgrades)}.values()]
        evidence.sort(key=lambda each: each.id or 0)
        proof = self._proof(found)
        explanation = max(
            (
                each
                for each in (*(run.evidence for run in self._runs), *found.upgrades)
                if each.bisection and each.bisection.verdict == "found"
                if each.culprit == found.culprit
            ),
            key=lambda each: each.at or 0.0,
            default=None,
        )
        status, fixed_by = self._status(linked), self._fixed_by(linked)
        if decisions:
            reopened: Status = "confirmed" if status == "confirmed" else "suspected"
            status = _DECIDED.get(decisions[-1].action, reopened)
        fixed_by = None if status == "dismissed" else fixed_by
        blamed = explanation or (proof[0] if proof else None)
        is_upgrade = found.packages and (found.is_proven or not found.upgrade)
        figures, former = (
            self._figures(),
            self._old.culprit if self._old and self._is_ghost else None,
        )
        alert = Alert(
            id=alert_id,
            **series.key._asdict(),
            good=self.good,
            bad=self.bad,
            kind=found.kind,
            status="fixed" if fixed_by else status,
            shape=self._shape(),
            unit=series.unit,
            culprit=found.culprit or (None if status == "dismissed" else former),
            fixed_by=fixed_by,
            note=decisions[-1].note if decisions else None,
            muted=self._muted,
            retired=series.retired,
            latest_environment=series.environment,
            event="; ".join(each.text for each in found.events) or None,
            cause="environment" if is_upgrade else "commit",
            packages=blamed.packages if blamed else found.packages,
            remaining=self._remaining(figures["ratio"], bool(fixed_by)),
            unpaired=self._obstacle() if status == "suspected" and not fixed_by else None,
            **figures,
        )
        rewritten = {at for each in evidence if (at := each.culprit or each.bad) not in rank}
        payer = found.payments[-1] if fixed_by and found.payments else None
        fix = self._proof(payer) if payer else None
        return Entry(alert, found, evidence, decisions, proof, explanation, fix, rewritten)

    def _ends(self) -> tuple[str, str]:
        """The measured commits around a culprit; else the range that holds the change."""
        books, found = self._books, self._found
        order, (low, high) = books.line.order, found.span
        if self._old and self._is_ghost:
            return self._old.stored.good, self._old.stored.bad
        if not found.step:
            return order[low], order[high]
        good, bad = books.line.ends(found.span)
        if found.culprit:
            points = sorted([*books.points, *map(books.rank, books.series.failed.tolist())])
            earlier, later = bisect_right(points, low), bisect_left(points, high)
            good = order[points[earlier - 1]] if earlier else good
            bad = order[points[later]] if later < len(points) else bad
        return good, bad

    def _shape(self) -> Shape:
        """A search that found no single step has shown creep."""
        searches = (run.evidence.bisection for run in self._runs if run.span == self._found.span)
        is_gradual = not self._found.culprit and any(at and at.is_gradual for at in searches)
        return "creep" if is_gradual else self._found.shape

    def _proof(self, found: Finding) -> tuple[Evidence, Comparison] | None:
        if found.step and found.step.proof and (run := self._books.run_of(found, found.step.proof)):
            return run.evidence, run.result
        return found.upgrade if found.is_proven else None

    def _status(self, linked: list[Evidence]) -> Status:
        """What the measurements say. A person's decision outranks it."""
        found, old = self._found, self._old
        if found.is_cleared:
            return "dismissed"
        is_sum = found.debt and not (found.step or found.seen or found.upgrades)
        if found.is_proven or found.is_certain:
            return "confirmed"
        if is_sum and found.debt and (self._books.runs or self._books.series.declaration.exact):
            is_sure = abs(found.size) - found.error > found.debt.move.threshold
            return "confirmed" if is_sure else "suspected"
        # What was shown before a rebase holds until the new commits have been paired.
        rank = self._books.line.rank
        verdicts = [at.step.verdict for at in linked if at.step and at.bad not in rank]
        if "regression" in verdicts or (old and old.is_gone and old.stored.raised):
            return "confirmed"
        if old and self._is_ghost and (verdicts or not old.is_gone):
            return "suspected" if self._fixed_by(linked) and not old.is_gone else "dismissed"
        return "suspected"

    def _fixed_by(self, linked: list[Evidence]) -> str | None:
        books, found = self._books, self._found
        order, high = books.line.order, found.span.high
        if found.debt:
            return order[found.debt.payments[-1].span.high] if found.debt.is_paid else None
        if self._old and self._is_ghost and self._old.is_gone:
            # The commit was dropped, unless the branch's new commits are yet to be measured.
            later = [at for at in books.points[-1:] if at >= high]
            return order[books.points[bisect_left(books.points, high)]] if later else None
        if found.shape == "failure":
            working = [*books.points, *(run.span.high for run in books.runs if run.result.pairs)]
            return next((order[at] for at in sorted(working) if at > high), None)
        return None

    def _figures(self) -> dict[str, Any]:
        """The history's levels, and the size from the best measurement that there is."""
        books, found, seen = self._books, self._found, self._found.seen
        before, after = found.before, None
        if found.shape != "failure":
            after = seen.after if seen else books.scale.after(before, found.size)
        figures: dict[str, Any] = {"before": before, "after": after}
        figures["ratio"] = None if after is None or not before else after / before
        figures["interval"] = seen.interval if seen else None
        run = self._own_run()
        if after is not None and run and run.ratio is not None:
            base = median(run.before) if run.before else before
            figures |= {"ratio": run.ratio, "interval": run.interval}
            figures |= {"paired": (base, base * run.ratio), "near_threshold": run.near_threshold}
            figures["under_threshold"] = found.is_cleared and not run.near_threshold
        elif after is not None and before and found.step and not found.is_certain:
            sizes = (found.size, found.size - found.error, found.size + found.error)
            value, low, high = (books.scale.after(before, size) for size in sizes)
            figures |= {"ratio": value / before, "interval": (low / before, high / before)}
            figures["paired"] = before, value
        return figures

    def _own_run(self) -> Comparison | None:
        """The paired run that holds this change and no other, if it shows a real one."""
        found = self._found
        if found.is_proven and found.upgrade and not found.step:
            return found.upgrade[1]
        run = self._direct[-1] if self._direct and found.is_cleared else None
        if found.step:
            others = (at for at in self._books.fit_of(found).steps if at is not found.step)
            is_alone = not any(at.commits & found.step.origin.commits for at in others)
            own = self._books.run_of(found, found.step.origin) if is_alone else None
            run = own.result if own else None
        if run and found.is_cleared:
            is_real = run.interval and all((end - 1) * found.size > 0 for end in run.interval)
            return run if (is_real and not run.has_moved) or (found.step and is_real) else None
        return run

    def _remaining(self, ratio: float | None, is_fixed: bool) -> float | None:
        debt, before = self._found.debt, self._found.before
        if is_fixed:
            return 1.0
        if debt is None or debt.left == debt.move.size:
            return (
                ratio
                if debt or (self._found.is_masked and self._found.kind == "regression")
                else None
            )
        left = debt.left / debt.move.size * self._found.size
        return self._books.scale.after(before, left) / before if before else None

    def _obstacle(self) -> str | None:
        """Why the newest attempt to pair it told nothing."""
        own = [each.step for each in self._found.upgrades if each.step] or self._direct
        return own[-1].note if own else None
