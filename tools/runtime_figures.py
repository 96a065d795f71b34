"""Measures the runtime's figures: python -m tools.runtime_figures [SECTION...].

The sections are memory, build, speed, threads, growth and passes.
Set ONEDNN_MAX_CPU_ISA to AVX512_CORE or AVX2 to measure a lower bf16 path.
"""

import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np
import psutil
import torch

from perfkit.cpu import this_cpu
from perfkit.lab.ir.builder import GraphBuilder
from perfkit.lab.ir.graph import Graph
from perfkit.lab.models.loader import load_model
from perfkit.lab.models.model import Model
from perfkit.lab.passes.pipeline import apply_variant
from perfkit.lab.passes.variant import BF16, FP32, Variant
from perfkit.lab.runtime import onednn
from perfkit.lab.runtime.executable import Executable
from perfkit.lab.runtime.threads import using_threads
from perfkit.shipped.timing import interleaved_seconds
from perfkit.stats.paired import ratio_estimate
from tools.fetch_test_models import PICODET, fetch_picodet
from tools.torch_network import before_nms, input_tensors, torch_network


def speed() -> None:
    for name in ("picodet", "resnet18", "transformer"):
        model = load_model(name)
        ours = [Executable(apply_variant(model.graph, v)).bind(model.inputs) for v in (FP32, BF16)]
        eager, fp32, bf16 = interleaved_seconds([_torch_eager(model), *ours], seconds_each=1.5)
        medians = (f"{statistics.median(times) * 1000:.1f}" for times in (eager, fp32, bf16))
        print(
            f"{name}: eager, fp32, bf16 take {', '.join(medians)} ms;",
            f"fp32/eager {_ratio(eager, fp32)}; bf16/fp32 {_ratio(fp32, bf16)}",
        )


def memory() -> None:
    command = [sys.executable, "-m", "perfkit", "run", "picodet"]
    subprocess.run(command, check=True, capture_output=True)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit
    print(f"perfkit run picodet: peak memory {peak / 1e6:.0f} MB")


def build() -> None:
    """Comes before any other section that builds, which would leave it less to compile."""
    if not PICODET.exists():
        fetch_picodet()
    start = time.perf_counter()
    graph = apply_variant(load_model(PICODET).graph, BF16)
    imported = time.perf_counter()
    Executable(graph)
    built = time.perf_counter()
    print(
        f"real PicoDet: import and passes {imported - start:.2f} s, build {built - imported:.2f} s"
    )


def threads() -> None:
    model = load_model("resnet18")
    for variant in (FP32, BF16):
        one, two = interleaved_seconds([_on_threads(model, variant, n) for n in (1, 2)], 1.5)
        print(f"resnet18 {variant.name}: two threads are {_ratio(two, one)} times as fast as one")


def growth() -> None:
    """At a smaller size, which has the same nodes and calls and ends in seconds."""
    model = load_model("picodet", {"image": (1, 3, 64, 64)})
    program, sizes = Executable(apply_variant(model.graph, BF16)), []
    for run in range(1, 10_001):
        program.run(model.inputs)
        if run in (100, 1_000, 10_000):
            sizes.append(f"{psutil.Process().memory_info().rss / 1e6:.1f} MB after {run}")
    print(f"picodet at 64x64, resident memory: {', '.join(sizes)} runs")


def passes() -> None:
    for size in (2_500, 10_000, 40_000):
        graph = _long_graph(size)
        start = time.perf_counter()
        apply_variant(graph, BF16)
        print(f"passes on {len(graph.nodes)} nodes: {time.perf_counter() - start:.2f} s")


def _on_threads(model: Model, variant: Variant, count: int) -> Callable[[], object]:
    with using_threads(count):
        inference = Executable(apply_variant(model.graph, variant)).bind(model.inputs)
    return using_threads(count)(inference)


def _torch_eager(model: Model) -> Callable[[], object]:
    """The same network as one public torch call a layer. It is spared the NMS, which ours runs."""
    graph = before_nms(model.graph)
    network, inputs = torch_network(graph), input_tensors(graph, model.inputs)
    return torch.inference_mode()(lambda: network(*inputs))


def _long_graph(size: int) -> Graph:
    """Residual blocks of five nodes, which give every pass some work."""
    builder = GraphBuilder()
    x = builder.input("x", (1, 4, 8, 8))
    weight = builder.weight("weight", np.ones((4, 4, 1, 1), np.float32))
    for block in range(size // 5):
        y = builder.add("relu", f"relu{block}", builder.add("conv2d", f"conv{block}", x, weight))
        y = builder.add("softmax", f"softmax{block}", builder.add("scale", f"scale{block}", y))
        x = builder.add("add", f"add{block}", x, y)
    return builder.finish([x])


def _ratio(before: list[float], after: list[float]) -> str:
    estimate = ratio_estimate(before, after)
    return f"{estimate.ratio:.2f} ({estimate.interval[0]:.2f}-{estimate.interval[1]:.2f})"


def main() -> None:
    # Memory first: a child's peak starts from the size of its parent.
    sections = {
        section.__name__: section for section in (memory, build, speed, threads, growth, passes)
    }
    torch.set_num_threads(1)
    print(f"{this_cpu().model}, bf16 path {onednn.bf16_path()}")
    for name in sys.argv[1:] or sections:
        sections[name]()


if __name__ == "__main__":
    main()
