"""Measures `tune` on the pretrained PicoDet: python -m tools.tune_figures BUDGET...

Set ONEDNN_MAX_CPU_ISA to AVX512_CORE or AVX2 to measure a lower bf16 path.
"""

import json
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from perfkit.models.loader import load_model
from perfkit.passes.pipeline import apply_variant
from perfkit.passes.variant import parse_variant
from perfkit.runtime.program import Program
from perfkit.study.accuracy import Reference
from perfkit.study.input_files import with_input_file
from tools.fetch_test_models import PICODET

_TEXT = (Path(__file__).parents[1] / "LICENSE").read_text().split()
_TUNED_ON, _PAGES = 6, 12


def draw_page(seed: int, path: Path) -> Path:
    """The model finds a page's layout, so this is two columns of headings, text and charts."""
    rng = np.random.default_rng(seed)
    page = Figure(figsize=(7.6, 10))
    for left in (0.07, 0.53):
        top = 0.95
        while top > 0.25:
            words = " ".join(_TEXT[rng.integers(len(_TEXT) - 300) :][:300])
            lines = textwrap.wrap(words, 52)[: rng.integers(5, 14)]
            if rng.random() < 0.3:
                page.add_axes((left + 0.04, top - 0.16, 0.35, 0.15)).plot(rng.random((9, 2)))
                top -= 0.21
            else:
                page.text(left, top, words[:28].title(), size=10, weight="bold", va="top")
                page.text(left, top - 0.025, "\n".join(lines), size=7.5, family="serif", va="top")
                top -= 0.045 + 0.0125 * len(lines)
    page.savefig(path)
    return path


def perfkit(*arguments: object) -> Any:
    command = [sys.executable, "-m", "perfkit", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def measure(budget: str, pages: list[Path], out: Path) -> None:
    inputs = [f"--input={page}" for page in pages[:_TUNED_ON]]
    start = time.monotonic()
    tuned = perfkit("tune", PICODET, "--max-error", budget, "--out", out, *inputs)
    print(
        f"budget {budget} on {tuned['bf16_path']}: {time.monotonic() - start:.0f} s,",
        f"{tuned['kind']}, ratio {tuned['ratio']:.2f}, error {tuned['error']:.4f},",
        f"{len(tuned['fp32_nodes'])} nodes in fp32",
    )
    variants = [f"--variant={variant}" for variant in ("fp32", "bf16", out)]
    _, bf16, ours = perfkit("run", PICODET, *variants, f"--input={pages[-1]}")["variants"]
    print(f"  in a new process: ratio {ours['ratio']:.2f}, and bf16's {bf16['ratio']:.2f}")
    print("  errors on new pages:", *(f"{e:.4f}" for e in errors(out, pages[_TUNED_ON:])))


def errors(placement: Path, pages: list[Path]) -> list[float]:
    model = load_model(PICODET)
    program = Program(apply_variant(model.graph, parse_variant(placement)))
    return sorted(Reference(with_input_file(model, page)).judge(program).error for page in pages)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        pages = [draw_page(seed, Path(folder, f"{seed}.png")) for seed in range(_PAGES)]
        for budget in sys.argv[1:]:
            measure(budget, pages, Path(folder, "tuned.json"))


if __name__ == "__main__":
    main()
