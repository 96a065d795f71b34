"""perfkit paths"""

from typing import Any, cast

from perfkit.cli import options
from perfkit.cli.output import print_json, say


@options.with_suite_options
def paths(config: options.Config = None, json: options.Json = False, **suite: Any) -> None:
    """Print where a suite's files lie. Takes the nightly's options, and ignores most."""
    from perfkit.files import cache_dir
    from perfkit.tracker.storage.store import store_path
    from perfkit.tracker.suite_options import open_project

    project = open_project(config, cast(Any, suite))
    found = {
        "results": project.results_dir,
        "store": store_path(project.results_dir),
        "report": project.reports_dir,
        "cache": cache_dir(),
    }
    if json:
        print_json(found)
    else:
        say("\n".join(f"{name}={path}" for name, path in found.items()))
