"""Decides whether and when a request may use the server: identity, limits and capacity."""
