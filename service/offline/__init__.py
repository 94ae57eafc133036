"""Batch tools that run without a server: replay, calibration, training, audit and quantization."""
