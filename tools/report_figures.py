"""Times the report of a made-up history: building it, and opening it in Chromium.

python -m tools.report_figures [--series 2000] [--commits 500]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser

from tests.support.browser import chromium
from tools.history_figures import made_up, write_results

OPENINGS = 5


def seconds_of(*arguments: str | Path) -> float:
    started = time.perf_counter()
    command = [sys.executable, "-m", "perfkit", *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def seconds_to_use(browser: Browser, index: Path) -> tuple[float, float]:
    """Until the front page has answered a search, and from a click until the chart stands."""
    with browser.new_context() as context:
        page = context.new_page()
        started = time.perf_counter()
        page.goto(index.as_uri())
        page.locator("#catalog tbody tr").first.wait_for()
        page.locator("#search").fill("time_0")
        page.get_by_text("1 series", exact=True).wait_for()
        searched = time.perf_counter()
        page.locator("#catalog a").click()
        page.locator("#chart canvas").wait_for()
        return searched - started, time.perf_counter() - searched


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=2000)
    parser.add_argument("--commits", type=int, default=500)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        results, out = Path(scratch, "results"), Path(scratch, "report")
        write_results(results, made_up(options.series, options.commits))
        alerts = seconds_of("alerts", "--results", results)
        report = seconds_of("report", "--results", results, "--out", out)
        sizes = [path.stat().st_size for path in out.rglob("*") if path.is_file()]
        print(f"{options.series * options.commits:,} points in {options.series:,} series")
        print(f"build: {report:.1f} s, {report / alerts:.2f} times `perfkit alerts`")
        print(f"size: {sum(sizes) / 1e6:.0f} MB in {len(sizes):,} files")
        with chromium() as browser:
            openings = [seconds_to_use(browser, out / "index.html") for _ in range(OPENINGS)]
    for name, times in zip(("front page", "series"), zip(*openings, strict=True), strict=True):
        print(f"{name}: median {statistics.median(times):.2f} s, slowest {max(times):.2f} s")


if __name__ == "__main__":
    main()
