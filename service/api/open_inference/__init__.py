"""The Open Inference Protocol, with its binary-data and classification extensions."""
