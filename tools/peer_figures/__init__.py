"""perfkit's runtime beside other engines. Needs the `peers` extra, and g++ for torch.compile."""

import os
import sys

# Before either engine loads. OpenVINO uses a stub where its telemetry package does not import.
sys.modules["openvino_telemetry"] = None
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
