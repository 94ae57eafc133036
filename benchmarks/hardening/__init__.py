"""Robustness of the per-query defenses under adaptive attacks."""
