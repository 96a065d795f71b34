"""Times perfkit's engines and their peers in random alternation, after checking their outputs.

Set ONEDNN_MAX_CPU_ISA to AVX512_CORE or AVX2 to measure a lower bf16 path.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import islice

import torch

from perfkit.cpu import this_cpu
from perfkit.lab.engines import engine_names, load_engine
from perfkit.lab.models.loader import load_model
from perfkit.lab.models.model import Model
from perfkit.lab.passes.variant import BF16, FP32
from perfkit.lab.runtime import onednn
from perfkit.lab.runtime.reference import run_reference
from perfkit.lab.runtime.tensors import to_array
from perfkit.lab.runtime.threads import using_threads
from perfkit.lab.study.accuracy import Reference
from perfkit.shipped.accuracy import relative_error
from perfkit.stats.alternation import alternate
from perfkit.stats.paired import ratio_estimate
from tools.fetch_test_models import PICODET, fetch_picodet
from tools.peer_figures.peers import PEERS

MODELS = ("picodet", "real-picodet", "resnet18", "transformer")
# onnxruntime is off by 3e-4 on the scores of picodet.
LARGEST_ERROR = {"fp32": 1e-3, "bf16": 0.3}
# Besides each against `compiled`, and bf16 against fp32.
PAIRS = [("onednn", "eager"), ("openvino", "plain-openvino"), ("paddle", "plain-paddle")]

Case = tuple[str, str]


def load(name: str) -> Model:
    if name == "real-picodet" and not PICODET.exists():
        fetch_picodet()
    return load_model(PICODET if name == "real-picodet" else name)


def built(model: Model, names: list[str], threads: int) -> dict[Case, tuple[Callable, float]]:
    """For each name and precision, one inference and its error."""
    reference, cases = Reference(model), {}
    for name in names:
        if name in PEERS:
            inference, graph = PEERS[name](model, threads)
            actual = [to_array(torch.as_tensor(output)) for output in inference()]
            expected = run_reference(graph, model.inputs).values()
            errors = [relative_error(*pair) for pair in zip(actual, expected, strict=True)]
            cases[name, "fp32"] = inference, max(errors)
            continue
        engine = load_engine(name)
        for variant in [FP32, BF16] if engine.has_bf16 else [FP32]:
            program = engine.build(model, variant, threads)
            cases[name, variant.name] = (
                program.bind(model.inputs),
                reference.accuracy_of(program).error,
            )
    for (name, precision), (_, error) in cases.items():
        if not error < LARGEST_ERROR[precision]:
            sys.exit(f"{name} in {precision} gives wrong outputs: their error is {error}")
    return cases


def warm_seconds(inference: Callable) -> float:
    inference()  # Refills the caches, and outlasts the previous engine's threads.
    start = time.perf_counter()
    inference()
    return time.perf_counter() - start


def compare(model: Model, names: list[str], threads: int, rounds: int) -> None:
    cases = built(model, names, threads)
    taken = islice(alternate([partial(warm_seconds, run) for run, _ in cases.values()]), rounds)
    seconds = dict(zip(cases, zip(*taken, strict=True), strict=True))

    def ratio(case: Case, other: Case, label: str) -> str:
        if case == other or not {case, other} <= seconds.keys():
            return ""
        estimate = ratio_estimate(seconds[other], seconds[case])
        return f"  {label} {estimate.ratio:.2f} ({'-'.join(f'{n:.2f}' for n in estimate.interval)})"

    for case, (_, error) in cases.items():
        name, precision = case
        line = f"  {name:15} {precision} {statistics.median(seconds[case]) * 1000:7.2f} ms"
        line += f"  error {error:.1e}" + ratio(("compiled", precision), case, "compiled/this")
        line += ratio(case, (name, "fp32"), "this/fp32")
        for peer in (peer for engine, peer in PAIRS if engine == name):
            line += ratio(case, (peer, precision), f"this/{peer}")
        print(line, flush=True)


def main() -> None:
    names = [*engine_names(), *PEERS]
    parser = argparse.ArgumentParser("python -m tools.peer_figures", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], metavar="N")
    parser.add_argument("--rounds", type=int, default=21, metavar="N")
    options = parser.parse_args()
    print(f"{this_cpu().model}, bf16 path {onednn.bf16_path()}")
    for name in options.models:
        model = load(name)
        for threads in options.threads:
            print(f"{name}, {threads} thread(s)", flush=True)
            with using_threads(threads):
                compare(model, options.only, threads, options.rounds)


if __name__ == "__main__":
    main()
