"""How often `bisect --command` names the right commit of a C project, under load.

usage: python -m tools.command_figures [--runs N] [--first SEED] [--jobs N] [--keep DIR]

Each run has a new history of 32 commits. One makes the program 10% slower, two do not compile,
and the others add code that changes its layout. A busy loop runs on every core.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from perfkit.cpu import this_cpu
from tools.verdict_figures import hogs

COMMITS = 32
MAKEFILE = "bench: main.c helpers.c checksum.c\n\t$(CC) -O2 -o $@ $^\n"
# It fails unless its argument arrives as it was typed.
MAIN = r"""#include <stdio.h>
#include <string.h>
unsigned long checksum(const unsigned char *data, long size);
static unsigned char data[1 << 16];
int main(int count, char **words) {
    unsigned long sum = 0;
    if (count != 2 || strcmp(words[1], "it's  \"two\" $words")) return 1;
    for (int round = 0; round < 300; round++) data[round] = sum += checksum(data, 60000);
    printf("%lu\n", sum);
    return 0;
}
"""
COMMAND = r"""./bench 'it'\''s  "two" $words'"""
CHECKSUM = """enum {{ BLOCK = 1000, OVERLAP = {overlap} }};
unsigned long checksum(const unsigned char *data, long size) {{
    unsigned long hash = 1;
    for (long start = 0; start < size; start += BLOCK)
        for (long at = start; at < start + BLOCK + OVERLAP; at++)
            hash = (hash ^ data[at]) * 1099511628211;
    return hash;
}}
"""


def make_history(path: Path, seed: int) -> str:
    """Make the repository, with the tags v1 and v2 at its ends, and return the slow commit."""
    generator = random.Random(seed)
    slow = generator.randrange(1, COMMITS)
    # No bisection could name a commit that cannot be built, or whose parent cannot.
    broken = generator.sample([at for at in range(1, COMMITS - 1) if slow - at not in (0, 1)], 2)

    def git(*arguments: str) -> str:
        identity = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=path, text=True).strip()

    path.mkdir(parents=True)
    git("init", "-q", "-b", "main")
    commits = []
    for at in range(COMMITS):
        helpers = "".join(
            f"long helper{n}(long x) {{ return x / {n + 2}; }}\n" for n in range(at + 1)
        )
        files = {
            "Makefile": MAKEFILE,
            "main.c": MAIN,
            "helpers.c": helpers.removesuffix("}\n") if at in broken else helpers,
            "checksum.c": CHECKSUM.format(overlap=100 if at >= slow else 0),
        }
        for name, text in files.items():
            (path / name).write_text(text)
        git("add", "--all")
        git("commit", "-qm", "Let blocks overlap" if at == slow else f"Add helper {at}")
        commits.append(git("rev-parse", "HEAD"))
    git("tag", "v1", commits[0])
    git("tag", "v2")
    return commits[slow]


def play(seed: int) -> tuple[str, float]:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, 'a "C" project\'s folder')
        guilty = make_history(path, seed)
        options = ["--build", "make", "--command", COMMAND, "--json"]
        command = [sys.executable, "-m", "perfkit", "bisect", "v1", "v2", *options]
        started = time.monotonic()
        done = subprocess.run(command, cwd=path, capture_output=True, text=True)
        seconds, load = time.monotonic() - started, os.getloadavg()[0]
    result = json.loads(done.stdout)
    outcome = {None: result["verdict"], guilty: "right"}.get(result["culprit"], "wrong")
    broken = sum(bool(each["problem"]) for each in result["trail"])
    print(f"  {seed}: {outcome}, {seconds:.0f} s, load {load:.1f}, {broken} broken builds met")
    return outcome, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first history")
    parser.add_argument("--jobs", type=int, default=1, help="bisections at once, for more load")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="only make a history there")
    arguments = parser.parse_args()
    if arguments.keep:
        print(make_history(arguments.keep, arguments.first))
        return
    with hogs(os.cpu_count() or 1), ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(play, range(arguments.first, arguments.first + arguments.runs)))
    times = [seconds for _, seconds in results]
    print(
        f"{this_cpu().kind}: {dict(Counter(outcome for outcome, _ in results))}; "
        f"median {statistics.median(times):.0f} s, longest {max(times):.0f} s"
    )


if __name__ == "__main__":
    main()
