"""One module per attack. Each attack queries an `ImageTarget` until the target raises."""
