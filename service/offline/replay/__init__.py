"""Runs an operator's recorded traffic through the detectors, offline."""
