"""Black-box adversarial reprogramming over HTTP, for testing your own probewall."""

import os

# Read when huggingface_hub is imported: send no telemetry, and do not log each download retry.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_VERBOSITY", "error")
