"""Runs a fixed set of attacks with and without the defense, and compares their outcomes."""
