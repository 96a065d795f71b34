"""`--queue` and `--machine`, which are read whether or not the `fleet` extra is installed."""

import os
import re
from importlib.util import find_spec

from perfkit.cpu import this_cpu
from perfkit.errors import PerfkitError
from perfkit.tracker.secrets import QUEUE_VARIABLE


def queue_url(given: str | None) -> str | None:
    """The given URL, else the environment's. An empty one means that there is no queue."""
    url = (os.environ.get(QUEUE_VARIABLE, "") if given is None else given).strip()
    if url and not find_spec("rq"):
        raise PerfkitError("a queue needs the `fleet` extra; run `pip install rq`")
    return url or None


def machine_name(given: str | None) -> str:
    if given is not None and not re.fullmatch(r"\w[\w .+@()-]{0,99}", given):
        raise PerfkitError(
            f"--machine {given!r} cannot name a folder; use up to 100 letters, digits and dashes"
        )
    return given or this_cpu().kind


def check_routing(url: str | None, machine: str | None) -> None:
    """For commands that record no history, and so have no other use for a machine's name."""
    if machine is not None and url is None:
        raise PerfkitError("--machine chooses among a queue's workers; add --queue, or drop it")
    machine_name(machine)
