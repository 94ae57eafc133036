"""Dynamic batching and device selection."""
