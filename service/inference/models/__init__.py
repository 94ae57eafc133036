"""Loads and saves models: pretrained timm classifiers, and local files with a manifest."""
