"""Each rule on and off, on the small model that isolates it; and the gradients.

A class that names no engine runs on `compiled`.
"""

from ._suites import OnednnSuite, Suite


class ScaleSkip(Suite):
    models = ["scale-skip"]
    variants = ["bf16", "bf16-no-scale-skip"]


class ScaleSkipOnednn(OnednnSuite):
    models, variants = ScaleSkip.models, ScaleSkip.variants


class DataOperands(Suite):
    models = ["data-operands"]
    variants = ["bf16", "bf16-no-data-operands"]


class DataOperandsOnednn(OnednnSuite):
    models, variants = DataOperands.models, DataOperands.variants


class SoftmaxSwish(Suite):
    models = ["softmax-swish"]
    variants = ["bf16", "bf16-no-softmax-swish"]


class SoftmaxSwishOnednn(OnednnSuite):
    models, variants = SoftmaxSwish.models, SoftmaxSwish.variants


class NhwcElementwise(Suite):
    models = ["nhwc-elementwise"]
    variants = ["bf16", "bf16-no-nhwc-elementwise"]


class NhwcElementwiseOnednn(OnednnSuite):
    models, variants = NhwcElementwise.models, NhwcElementwise.variants


class OnednnCast(Suite):
    models = ["onednn-cast"]
    variants = ["bf16", "bf16-no-onednn-cast"]


class OnednnCastOnednn(OnednnSuite):
    models, variants = OnednnCast.models, OnednnCast.variants


class Orphans(Suite):
    models = ["orphans"]
    variants = ["bf16", "bf16-no-orphans"]


class OrphansOnednn(OnednnSuite):
    models, variants = Orphans.models, Orphans.variants


class Squash(Suite):
    models = ["squash"]
    variants = ["bf16", "bf16-no-squash"]


class SquashOnednn(OnednnSuite):
    models, variants = Squash.models, Squash.variants


class Gradients(Suite):
    models = ["softmax-grad", "swish-grad"]
    variants = ["fp32", "bf16-wide"]
