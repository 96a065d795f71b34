"""Measures `tune`: python -m tools.tune_figures picodet|minilm|longest BUDGET...

Run `python -m tools.fetch_test_models` first. Set ONEDNN_MAX_CPU_ISA to AVX512_CORE or AVX2 to
measure a lower bf16 path.
"""

import json
import subprocess
import sys
import tempfile
import textwrap
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from perfkit.lab.engines import load_engine
from perfkit.lab.models.loader import load_model
from perfkit.lab.models.model import Model
from perfkit.lab.models.shapes import parse_shapes
from perfkit.lab.passes.variant import parse_variant
from perfkit.lab.runtime.threads import using_threads
from perfkit.lab.study.accuracy import Reference
from perfkit.lab.study.input_files import with_input_file
from perfkit.lab.study.tuning.costs import PlacementCosts
from perfkit.lab.study.tuning.measurer import ModelMeasurer
from perfkit.lab.study.tuning.selection import select_placement
from tools.fetch_test_models import MINILM, PICODET

_TEXT = (Path(__file__).parents[1] / "LICENSE").read_text().split()
_TUNED_ON, _SAMPLES = 6, 12
_TOKENS = 8
_START_TOKEN, _END_TOKEN, _WORD_TOKENS = 101, 102, (2000, 30000)


def draw_page(seed: int, folder: Path) -> Path:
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
    page.savefig(path := folder / f"{seed}.png")
    return path


def draw_query(seed: int, folder: Path) -> Path:
    words = np.random.default_rng(seed).integers(*_WORD_TOKENS, _TOKENS - 2)
    ids = np.array([_START_TOKEN, *words, _END_TOKEN])
    path = folder / f"{seed}.npz"
    np.savez(path, input_ids=ids, attention_mask=ids * 0 + 1, token_type_ids=ids * 0)
    return path


def perfkit(*arguments: object) -> Any:
    command = [sys.executable, "-m", "perfkit", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def measure(model: Path, shapes: list[str], budget: str, files: list[Path]) -> None:
    out = files[0].with_name("tuned.json")
    subject = [model, *(f"--shape={shape}" for shape in shapes)]
    inputs = [f"--input={file}" for file in files[:_TUNED_ON]]
    start = time.monotonic()
    tuned = perfkit("tune", *subject, "--max-error", budget, "--out", out, *inputs)
    print(
        f"budget {budget} on {tuned['bf16_path']}: {time.monotonic() - start:.0f} s,",
        f"{tuned['kind']}, ratio {tuned['ratio']:.2f}, error {tuned['error']:.2g}",
    )
    variants = [f"--variant={variant}" for variant in ("fp32", "bf16", out)]
    _, bf16, ours = perfkit("run", *subject, *variants, f"--input={files[-1]}")["variants"]
    print(f"  in a new process: ratio {ours['ratio']:.2f}, and bf16's {bf16['ratio']:.2f}")
    loaded = load_model(model, parse_shapes(shapes))
    for name, variant in (("tuned", str(out)), ("bf16", "bf16")):
        errors = _errors(loaded, variant, files[_TUNED_ON:])
        print(f"  errors of {name} on new inputs:", *(f"{error:.2g}" for error in errors))


def _errors(model: Model, variant: str, files: list[Path]) -> list[float]:
    program = load_engine("compiled").build(model, parse_variant(variant), 1)
    return sorted(
        Reference(with_input_file(model, file)).accuracy_of(program).error for file in files
    )


class HopefulMeasurer(ModelMeasurer):
    """Claims that bf16 pays at every node, so that the whole search runs even where it does not."""

    def costs(self) -> PlacementCosts:
        costs = super().costs()
        saving = costs.fp32_seconds / len(costs.savings) / 2
        return replace(costs, savings=dict.fromkeys(costs.savings, saving))


def longest(budget: str, pages: list[Path]) -> None:
    start = time.monotonic()
    model = load_model(PICODET)
    measurer = HopefulMeasurer(
        [with_input_file(model, page) for page in pages[:_TUNED_ON]], load_engine("compiled"), 1
    )
    candidates = select_placement(measurer, _TUNED_ON, float(budget), measurer.bf16).candidates
    widest = max((e for e in candidates if e.error <= float(budget)), key=lambda e: len(e.choice))
    print(
        f"budget {budget}: {time.monotonic() - start:.0f} s; {len(widest.choice)} nodes in bf16 "
        f"have an error of {widest.error:.2g}, where the variant bf16 places {len(measurer.bf16)}"
    )


def main(case: str, *budgets: str) -> None:
    with tempfile.TemporaryDirectory() as folder, using_threads(1):
        draw = draw_query if case == "minilm" else draw_page
        files = [draw(seed, Path(folder)) for seed in range(_SAMPLES)]
        for budget in budgets:
            match case:
                case "picodet":
                    measure(PICODET, [], budget, files)
                case "minilm":
                    measure(MINILM, [f"input_ids=1x{_TOKENS}"], budget, files)
                case "longest":
                    longest(budget, files)
                case _:
                    sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
