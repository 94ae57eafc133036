"""Counts traffic, for billing and for the dashboard."""
