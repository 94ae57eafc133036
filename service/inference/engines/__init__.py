"""Inference engines: OpenVINO on a CPU, and torch on a GPU."""

import os
import sys

# OpenVINO and NNCF send telemetry when they are imported, unless importing this module fails.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
