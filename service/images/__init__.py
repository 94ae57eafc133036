"""Decodes, validates and preprocesses images into the model's input."""
