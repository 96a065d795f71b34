"""Gathers what is known about a culprit."""

from pydantic import ValidationError

from perfkit.tracker.extension import extension
from perfkit.tracker.measuring.rig import Rig
from perfkit.tracker.measuring.side import Unmeasurable
from perfkit.tracker.settings import first_problem
from perfkit.tracker.storage.records import Details, Why
from perfkit.tracker.verdicts.trial import Trial


def explain_step(rig: Rig, step: Trial) -> Why:
    """`step` is the trial of the culprit against its parent."""
    commit = rig.repository.commits([step.after])[step.after]
    return Why(
        commit=commit.hash,
        author=commit.author,
        message=commit.message,
        files=rig.repository.changed_files(commit.hash),
        graph=None if step.failure else _details(rig, step),
    )


def _details(rig: Rig, step: Trial) -> Details | None:
    """The hook is an extra: whatever goes wrong with it, the verdict stands."""
    name = step.benchmark.name
    try:
        before = rig.describe(step.before, name, beside=step.after)
        after = before and rig.describe(step.after, name, beside=step.before)
        if not after:
            return None
        return extension().explain(before, after)
    except Unmeasurable as error:
        rig.progress(f"warning: describe_benchmark failed at {error.commit[:8]}: {error}")
    except ValidationError as error:
        rig.progress(f"warning: describe_benchmark gave bad data: {first_problem(error)}")
    return None
