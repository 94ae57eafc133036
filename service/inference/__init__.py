"""Loads the model and runs it."""
