"""Periodic jobs that a server runs beside its requests."""
