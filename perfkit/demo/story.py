"""The commits of the demo that plants a regression."""

from perfkit.demo.project import Edit

_PLACEMENT = "detector/placement.py"
# The demo plants Paddle's bug: a scale that is placed in bf16 has any bias but 0 turned into 1.0.
_FAULTY_REWRITE = """\
    if node.op == "scale" and node.precision == "bf16":
        has_bias = node.attrs["bias"] != 0
        return node.with_attrs(bias=float(has_bias))
    return node
"""
CORRUPTS_THE_BIAS = "Run scale ops in bf16"
ADDS_THE_SCALE_SKIP = "Skip scale ops that add their bias last"

STORY: dict[str, list[Edit]] = {
    "Track PicoDet in fp32 and bf16": [],
    "Say how to run the benchmarks": [
        Edit("README.md", "bf16.\n", "bf16.\n\nMeasure it with `perfkit nightly`.\n")
    ],
    "Describe the placement module": [
        Edit(_PLACEMENT, "RULES_OFF = ", '"""Which ops run in bf16."""\n\nRULES_OFF = ')
    ],
    "Release 1.1": [Edit("detector/__init__.py", "1.0", "1.1")],
    CORRUPTS_THE_BIAS: [
        Edit(_PLACEMENT, "= []", '= ["scale-skip"]'),
        Edit(_PLACEMENT, "    return node\n", _FAULTY_REWRITE),
    ],
    "Name the model's size": [Edit("README.md", "PicoDet", "PicoDet-S")],
    "Sort the rules in the variant's name": [
        Edit(_PLACEMENT, "join(RULES_OFF)", "join(sorted(RULES_OFF))")
    ],
    ADDS_THE_SCALE_SKIP: [Edit(_PLACEMENT, '= ["scale-skip"]', "= []")],
    "Release 1.2": [Edit("detector/__init__.py", "1.1", "1.2")],
    "Drop the squash pass": [Edit(_PLACEMENT, "= []", '= ["squash"]')],
    "Mention the report": [Edit("README.md", "nightly`.", "nightly`, then open `reports/`.")],
    "Release 1.3": [Edit("detector/__init__.py", "1.2", "1.3")],
}
