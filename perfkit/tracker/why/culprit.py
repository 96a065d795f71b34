"""Gathers what is known about a culprit."""

import logging

from pydantic import ValidationError

from perfkit.errors import PerfkitError
from perfkit.tracker.builds.revision import Unmeasurable
from perfkit.tracker.extension import extension
from perfkit.tracker.measuring.session import Session
from perfkit.tracker.measuring.tasks import DescribeBenchmark
from perfkit.tracker.settings import first_problem
from perfkit.tracker.storage.records import Details, Why
from perfkit.tracker.verdicts.trial import Trial
from perfkit.tracker.why.profiling import profile_trial

log = logging.getLogger(__name__)


def explain_step(session: Session, step: Trial) -> Why:
    """`step` is the trial of the culprit against its parent, or against the release before it."""
    repository, commit = session.repository, step.after.commit
    is_a_commit = commit != step.before.commit
    about = repository.commits([commit])[commit]
    functions, profile = profile_trial(session, step)
    return Why(
        commit=commit,
        author=about.author if is_a_commit else "",
        message=about.message if is_a_commit else "",
        files=repository.changed_files(commit) if is_a_commit else [],
        graph=None if step.failure else _details(session, step),
        packages=session.package_changes(step.before, step.after),
        functions=functions,
        profile=profile,
    )


def _details(session: Session, step: Trial) -> Details | None:
    """The hook is an extra: whatever goes wrong with it, the verdict stands."""
    descriptions = []
    try:
        for revision in (step.before, step.after):
            task = DescribeBenchmark(revision=revision, benchmark=step.benchmark.name)
            if not (description := session.executor.submit(task).result()):
                return None
            descriptions.append(description)
        return extension().explain(*descriptions)
    except (Unmeasurable, PerfkitError) as error:
        log.warning("describe_benchmark failed at %s: %s", revision, error)
    except ValidationError as error:
        log.warning("describe_benchmark gave bad data: %s", first_problem(error))
    return None
