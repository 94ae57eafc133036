"""The protected image-classification API."""

import os

# Read when huggingface_hub is imported. Weights are fetched; nothing is reported back.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# There is a worker for each core, which idle BLAS threads would fight.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# huggingface_hub logs every retry of a download. A failed download gets one message of ours.
os.environ.setdefault("HF_HUB_VERBOSITY", "error")
