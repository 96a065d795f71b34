"""Saves a profile in files that stand alone: a page, and speedscope's format."""

from pathlib import Path

from perfkit.files import write_atomically
from perfkit.tracker.formatting import printable
from perfkit.tracker.report.templating import templates
from perfkit.tracker.why.flame import speedscope
from perfkit.tracker.why.on_demand import ProfileResult

_ASSETS = Path(__file__).parent / "assets"


def save_profile(result: ProfileResult, page: Path | None, stacks: Path | None) -> None:
    """Nothing is written where the profile failed."""
    profile = result.why.profile
    if profile is None or not profile.flame:
        return
    if page:
        text = templates().get_template("profile.html").render(result=result, asset=_asset)
        write_atomically(page, printable(text).encode(errors="replace"))
    if stacks:
        write_atomically(stacks, speedscope(profile, result.labels))


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text("utf-8")
