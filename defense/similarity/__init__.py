"""Compares a query with earlier ones."""
