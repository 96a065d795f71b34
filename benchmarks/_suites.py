"""`perfkit.bench`; or, on a commit that lacks it or its engines, stand-ins that skip everything.

Importing it here loads torch once, before asv forks. Nothing may run until after the fork.
"""

import abc


class _Skipped(abc.ABC):
    variants = ("fp32", "bf16")
    engines = ()
    version = "1"

    @property
    @abc.abstractmethod
    def models(self): ...

    @property
    def params(self):
        return [list(each) for each in (self.models, self.variants, self.engines) if each]

    @property
    def param_names(self):
        return ("model", "variant", "engine")[: len(self.params)]

    def setup(self, *params):
        raise NotImplementedError("this commit's perfkit.bench cannot run this suite")

    time_inference = peakmem_inference = setup
    track_error = track_conversions = track_converted_bytes = setup


class _SkippedDetector(_Skipped):
    track_nms_candidates = _Skipped.setup


try:
    from perfkit.bench import DetectorSuite, Suite
except ModuleNotFoundError as error:
    if error.name != "perfkit.bench":
        raise
    DetectorSuite, Suite = _SkippedDetector, _Skipped

# Without this, an older commit would ignore `engines`, and measure its own loops under their name.
_HAS_ENGINES = hasattr(Suite, "engines")


class OnednnSuite(Suite if _HAS_ENGINES else _Skipped):
    engines = ["onednn"]


class OnednnDetectorSuite(DetectorSuite if _HAS_ENGINES else _SkippedDetector):
    engines = ["onednn"]


__all__ = ["DetectorSuite", "OnednnDetectorSuite", "OnednnSuite", "Suite"]
