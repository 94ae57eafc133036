"""Throughput and latency, compared with LitServe, mosec and the bare inference engine."""
