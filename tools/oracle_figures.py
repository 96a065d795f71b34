"""How often the alerts are right at the end of seeded histories whose true state is known.

usage: python -m tools.oracle_figures [--histories N] [--first SEED] [--real]

Each has six busy days and two quiet nights. With --real, the whole night runs, on git and asv's
files. Without it, the same loop runs on a history in memory, which is many times as fast.
"""

import argparse
import importlib

from tests.support.oracle.play import Outcome, play


def tally(outcomes: list[Outcome]) -> str:
    return (
        f"of {len(outcomes)}: "
        f"the invariant holds in {sum(at.keeps_the_invariant for at in outcomes)}, "
        f"the open alerts are exact in {sum(at.is_exact for at in outcomes)}, "
        f"and an innocent commit is confirmed in {sum(at.blames_the_innocent for at in outcomes)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--real", action="store_true")
    options = parser.parse_args()
    # Only one is imported, since the real night can also be played by another release.
    kind = "real" if options.real else "memory"
    tracker = getattr(importlib.import_module(f"tests.support.oracle.{kind}"), f"{kind}_tracker")
    outcomes = []
    for seed in range(options.first, options.first + options.histories):
        outcomes.append(found := play(seed, tracker))
        faults = {
            "uncovered": not found.keeps_the_invariant,
            "inexact": not found.is_exact,
            "innocent": found.blames_the_innocent,
        }
        if names := [name for name, stands in faults.items() if stands]:
            print(f"seed {seed}, {' and '.join(names)}: {found.story}", flush=True)
        if len(outcomes) % 50 == 0 or len(outcomes) == options.histories:
            print(tally(outcomes), flush=True)


if __name__ == "__main__":
    main()
