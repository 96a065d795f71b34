"""An engine with one harmful pass. Child processes import it, so it has a module of its own."""

import os
import time

from perfkit.shipped.arrays import InputType
from perfkit.shipped.engines import Engine, Session
from perfkit.shipped.outline import Outline

PASSES = [f"pass{index}" for index in range(40)]


class Faulty(Engine, Session):
    """An engine whose `pass17` does what it is told, and whose `pass3` saves much time."""

    name, version = "faulty", "1"

    def __init__(self, harm, settings=None):
        self.harm, self.settings = harm, settings

    def outline(self, spec, shapes):
        return Outline({"x": InputType((2,), "float32")})

    def passes(self, spec, settings):
        return PASSES

    def load(self, spec, settings):
        return Faulty(self.harm, settings)

    def has(self, name):
        return self.settings.optimized and name not in self.settings.without_passes

    def run(self, inputs):
        if self.has("pass17") and self.harm == "crash":
            os.abort()
        return {"y": inputs["x"] * (3 if self.has("pass17") and self.harm == "wrong" else 1)}

    def bind(self, inputs):
        slow = self.has("pass17") and self.harm == "slow"
        return lambda: time.sleep(0.01 + 0.02 * slow + 0.03 * (not self.has("pass3")))

    def kernels(self, inputs, runs):
        return []
