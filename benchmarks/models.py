"""Whole models. A class that names no engine runs on `compiled`."""

from ._suites import DetectorSuite, OnednnDetectorSuite, Suite


class Detector(DetectorSuite):
    models = ["picodet"]
    variants = [
        "fp32",
        "bf16",
        "bf16-no-scale-skip",
        "bf16-no-data-operands",
        "bf16-no-squash",
        "bf16-wide",
    ]


class DetectorOnednn(OnednnDetectorSuite):
    models, variants = Detector.models, Detector.variants


class Networks(Suite):
    models = ["resnet18", "transformer"]
    variants = ["fp32", "bf16"]
