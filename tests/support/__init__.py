"""Images, processes and clients that the tests and the benchmarks share."""
