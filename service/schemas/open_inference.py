"""Names of the Open Inference Protocol, which the service both serves and calls upstream."""

INPUT, OUTPUT = "image", "scores"
JSON_LENGTH = "Inference-Header-Content-Length"
