"""Bounded, expiring, append-only query logs: the stores and their in-process replicas."""
