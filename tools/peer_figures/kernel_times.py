"""The time that oneDNN itself reports for a model's convolutions and products."""

import os
import re
import sys
import tempfile
from collections.abc import Callable

import torch

_EXECUTED = re.compile(rb",exec,cpu,(?:convolution|inner_product|matmul),.*,([\d.e+-]+)$", re.M)


def onednn_seconds(inference: Callable[[], object]) -> float:
    """One run's sum. oneDNN writes its log to the process's standard output."""
    sys.stdout.flush()
    terminal = os.dup(1)
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 1)
        try:
            with torch.backends.mkldnn.verbose(torch.backends.mkldnn.VERBOSE_ON):
                inference()
        finally:
            os.dup2(terminal, 1)
            os.close(terminal)
        log.seek(0)
        milliseconds = _EXECUTED.findall(log.read())
    if not milliseconds:
        sys.exit("oneDNN reported no kernel; this build of torch may lack it")
    return sum(map(float, milliseconds)) / 1000
