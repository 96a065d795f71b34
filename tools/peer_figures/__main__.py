"""Times perfkit and its peers in random alternation, after checking each one's outputs.

Set ONEDNN_MAX_CPU_ISA to AVX512_CORE or AVX2 to measure a lower bf16 path.
"""

import argparse
import random
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import torch

from perfkit.cpu import this_cpu
from perfkit.lab.models.loader import load_model
from perfkit.lab.passes.pipeline import apply_variant
from perfkit.lab.passes.variant import parse_variant
from perfkit.lab.runtime import onednn
from perfkit.lab.runtime.reference import run_reference
from perfkit.lab.runtime.tensors import to_array
from perfkit.lab.runtime.threads import using_threads
from perfkit.lab.study.accuracy import Reference, relative_error
from perfkit.stats.paired import ratio_estimate
from tools.fetch_test_models import PICODET, fetch_picodet
from tools.peer_figures.engines import ENGINES, Inference, Subject, perfkit_program
from tools.peer_figures.kernel_times import onednn_layers, onednn_seconds

MODELS = ("picodet", "real-picodet", "resnet18", "transformer")
LIMIT = "onednn-kernels"
# onnxruntime is off by 3e-4 on the scores of picodet.
LARGEST_ERROR = {"fp32": 1e-3, "bf16": 0.3}


def load_subject(name: str) -> Subject:
    if name != "real-picodet":
        return Subject(load_model(name), None)
    if not PICODET.exists():
        fetch_picodet()
    return Subject(load_model(PICODET), PICODET)


def precisions(engine: str) -> list[str]:
    """Off `native`, the peers' bf16 is refused or up to 100 times slower."""
    has_bf16 = engine == "perfkit" or (engine != "onnxruntime" and onednn.bf16_path() == "native")
    return ["fp32", "bf16"] if has_bf16 else ["fp32"]


def checked_error(subject: Subject, engine: str, precision: str, inference: Inference) -> float:
    if engine == "perfkit":
        program = perfkit_program(subject.model.graph, precision)
        errors = [Reference(subject.model).judge(program).error]
    else:
        expected = run_reference(subject.graph, subject.model.inputs).values()
        actual = [to_array(torch.as_tensor(output)) for output in inference()]
        errors = [relative_error(*pair) for pair in zip(actual, expected, strict=True)]
    if not all(error < LARGEST_ERROR[precision] for error in errors):
        sys.exit(f"{engine} in {precision} gives wrong outputs: their errors are {errors}")
    return max(errors)


def wall_seconds(inference: Inference) -> float:
    start = time.perf_counter()
    inference()
    return time.perf_counter() - start


def compare(subject: Subject, engines: list[str], threads: int, rounds: int) -> None:
    turns: dict[tuple[str, str], Callable[[], float]] = {}
    errors = {}
    torch.compiler.reset()
    for engine in engines:
        for precision in precisions(engine):
            if engine == LIMIT:
                layers = onednn_layers(apply_variant(subject.graph, parse_variant(precision)))
                turns[engine, precision] = partial(onednn_seconds, layers)
            else:
                inference = ENGINES[engine](subject, precision, threads)
                errors[engine, precision] = checked_error(subject, engine, precision, inference)
                turns[engine, precision] = partial(wall_seconds, inference)
    samples: dict[tuple[str, str], list[float]] = {key: [] for key in turns}
    for _ in range(rounds):
        for key in random.sample(list(turns), len(turns)):
            turns[key]()  # Refills the caches, and outlasts the previous engine's threads.
            samples[key].append(turns[key]())
    for (engine, precision), seconds in samples.items():
        estimate = ratio_estimate(seconds, samples["perfkit", precision])
        low, high = estimate.interval
        error = errors.get((engine, precision))
        print(
            f"  {engine:15} {precision} {statistics.median(seconds) * 1000:7.2f} ms",
            " " * 14 if error is None else f" error {error:.1e}",
            f" perfkit/this {estimate.ratio:.2f} ({low:.2f}-{high:.2f})" * (engine != "perfkit"),
            flush=True,
        )


def main() -> None:
    peers = [*list(ENGINES)[1:], LIMIT]
    parser = argparse.ArgumentParser("python -m tools.peer_figures", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], metavar="N")
    parser.add_argument("--rounds", type=int, default=21, metavar="N")
    options = parser.parse_args()
    print(f"{this_cpu().model}, bf16 path {onednn.bf16_path()}")
    for name in options.models:
        subject = load_subject(name)
        for threads in options.threads:
            print(f"{name}, {threads} thread(s)", flush=True)
            with using_threads(threads):
                compare(subject, ["perfkit", *options.peers], threads, options.rounds)


if __name__ == "__main__":
    main()
