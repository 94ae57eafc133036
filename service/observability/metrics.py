"""Prometheus metrics. No label holds an account id or any other value that a client controls."""

from prometheus_client import Counter, Gauge, Histogram, Info

_LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)

BUILD_INFO = Info("probewall_build", "This replica's version and configuration.")
REQUESTS = Counter("probewall_requests", "Requests, by route and status.", ["route", "status"])
REQUEST_SECONDS = Histogram(
    "probewall_request_seconds",
    "Time to a successful response.",
    ["route"],
    buckets=_LATENCY_BUCKETS,
)
ERRORS = Counter("probewall_errors", "Error responses, by their code.", ["code"])
VERDICTS = Counter("probewall_verdicts", "Images checked, by the detector's action.", ["action"])
DETECTOR_SECONDS = Histogram(
    "probewall_detector_seconds",
    "Detection time per image, including the store.",
    buckets=_LATENCY_BUCKETS,
)
BANS = Counter("probewall_bans", "Bans that the detector recorded.", ["shadow"])
UNCHECKED_IMAGES = Counter("probewall_unjudged", "Images served while the history was unreachable.")
PENDING_REQUESTS = Gauge("probewall_pending_requests", "Requests admitted and not yet completed.")
BUFFERED_BYTES = Gauge("probewall_buffered_bytes", "Bytes that requests hold of the memory budget.")

# A series that starts at 1 shows no increase, so those that alerts watch start at 0.
for _code in (
    "overloaded",
    "history_unavailable",
    "database_unavailable",
    "internal_server_error",
    "upstream_unavailable",
    "upstream_timeout",
    "upstream_failed",
):
    ERRORS.labels(_code)
for _shadow in ("true", "false"):
    BANS.labels(_shadow)
