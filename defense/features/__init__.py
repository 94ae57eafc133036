"""What the detector computes from a single query."""
