"""Untargeted L-infinity evasion attacks, which change the top label of an image."""
