"""Runs the detector on a query, and acts on its verdict."""
