"""The engine that forwards inference to an Open Inference Protocol server."""
