"""perfkit's engines beside their peers. Needs the `peers` extra, and g++ for torch.compile."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
