"""`perfkit.bench`, or on a commit from before it, stand-ins that skip every benchmark.

Importing it here loads torch once, before asv forks. Nothing may run until after the fork.
"""

import abc

try:
    from perfkit.bench import DetectorSuite, Suite
except ModuleNotFoundError as error:
    if error.name != "perfkit.bench":
        raise

    class Suite(abc.ABC):
        param_names = ("model", "variant")
        variants = ("fp32", "bf16")
        version = "1"

        @property
        @abc.abstractmethod
        def models(self): ...

        @property
        def params(self):
            return [list(self.models), list(self.variants)]

        def setup(self, *params):
            raise NotImplementedError("this commit has no perfkit.bench")

        time_inference = peakmem_inference = setup
        track_error = track_conversions = track_converted_bytes = setup

    class DetectorSuite(Suite):
        track_nms_candidates = Suite.setup


__all__ = ["DetectorSuite", "Suite"]
