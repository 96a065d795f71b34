"""Each rule on and off, on the small model that isolates it; and the gradients."""

from ._suites import Suite


class ScaleSkip(Suite):
    models = ["scale-skip"]
    variants = ["bf16", "bf16-no-scale-skip"]


class DataOperands(Suite):
    models = ["data-operands"]
    variants = ["bf16", "bf16-no-data-operands"]


class SoftmaxSwish(Suite):
    models = ["softmax-swish"]
    variants = ["bf16", "bf16-no-softmax-swish"]


class NhwcElementwise(Suite):
    models = ["nhwc-elementwise"]
    variants = ["bf16", "bf16-no-nhwc-elementwise"]


class OnednnCast(Suite):
    models = ["onednn-cast"]
    variants = ["bf16", "bf16-no-onednn-cast"]


class Orphans(Suite):
    models = ["orphans"]
    variants = ["bf16", "bf16-no-orphans"]


class Squash(Suite):
    models = ["squash"]
    variants = ["bf16", "bf16-no-squash"]


class Gradients(Suite):
    models = ["softmax-grad", "swish-grad"]
    variants = ["fp32", "bf16-wide"]
