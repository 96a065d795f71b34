"""Checks that a guilty release is slower by itself, and not through the packages it came with."""

from dataclasses import replace

from perfkit.tracker.bisection.locate import Search, Step, shows_the_step
from perfkit.tracker.builds.revision import Revision
from perfkit.tracker.formatting import format_packages
from perfkit.tracker.measuring.session import Session
from perfkit.tracker.verdicts.trial import Trial

_MOST_PAIRS = 60


def _settle(search: Search, trial: Trial) -> Trial:
    return search.settle(trial, lambda: trial.differs or len(trial.pairs) >= _MOST_PAIRS)


def check_dependencies(session: Session, search: Search, step: Step) -> Step:
    """Set the culprit against its neighbour again, each with the other's dependencies."""
    proof = step.confirmation
    if proof is None or proof.after.release is None:
        return step
    before, after, name = proof.before, proof.after, proof.after.release[0]
    others = [each for each in session.package_changes(before, after) if each.name != name]
    if not others:
        return step

    def with_those_of(other: Revision, revision: Revision) -> Revision:
        packages = session.packages(other)
        return revision._replace(pins=tuple((at.name, packages.get(at.name)) for at in others))

    verdicts, named = [], format_packages(others, 3)
    for sides in [(before, with_those_of(before, after)), (with_those_of(after, before), after)]:
        trial = _settle(search, proof.between(*sides))
        if shows_the_step(trial, proof):
            return replace(step, confirmation=trial)
        verdicts.append(None if trial.failure else trial.verdict)
    if "same" not in verdicts:
        note = f"the two releases could not be compared with the same dependencies, so {after}"
        return replace(step, note=f"{note} or {named} is the cause")
    note = f"with the same dependencies, {before} and {after} do not differ; the cause is {named}"
    if any(session.inventory(each).is_backdated for each in (before, after)):
        # The dates chose those dependencies, and no release demanded them.
        return Step(step.candidates, 0.0, note=note)
    return replace(step, note=f"{note}, which {after} brings")
