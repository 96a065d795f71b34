"""Programs that follow a release's manual keep working.

The recorded surface holds only names that the manual shows. A line goes only with an upgrade step
in CHANGELOG.md.
"""

from pathlib import Path

import pytest

from tests.support import surface

RELEASED = set((Path(__file__).parent / "formats/surface-0.1.0.txt").read_text().splitlines())
MODEL_COMMANDS = tuple(f"json {name}:" for name in ("run", "explain", "ablate", "tune", "demo"))


def breaks(released, current):
    """List what is gone, and what a released command, function or route now requires."""
    gone = [f"gone: {line}" for line in released - current if ": requires " not in line]
    demanded = [
        f"new: {line}"
        for line in current - released
        if ": requires " in line and line.partition(": ")[0] in released
    ]
    return "\n".join(sorted(gone + demanded))


def check(current, *prefixes, but=()):
    released = {each for each in RELEASED if each.startswith(prefixes) and not each.startswith(but)}
    assert released
    if broken := breaks(released, set(current)):
        pytest.fail(broken, pytrace=False)


def test_commands_keep_their_arguments_and_flags():
    check(surface.commands(), "command ")


def test_python_keeps_its_names_signatures_and_attributes():
    check(surface.python_names(), "python ")


def test_the_service_keeps_its_routes_and_fields(tmp_path):
    check(surface.routes(tmp_path), "route ")


def test_tracking_commands_keep_their_json_keys(tmp_path):
    check(surface.tracking_results(tmp_path), "json ", "result ", but=MODEL_COMMANDS)


def test_model_commands_keep_their_json_keys(tmp_path):
    check(surface.model_results(tmp_path), *MODEL_COMMANDS)


def test_additions_pass_and_removals_and_new_demands_fail():
    released = {"f", "f: takes a", "f: requires a"}
    assert not breaks(released, {"f", "f: takes a", "f: takes b", "g", "g: requires c"})
    assert breaks(released, {"f", "f: requires b"}) == "gone: f: takes a\nnew: f: requires b"
