"""Model servers, for the simulator, the tests and the benchmarks."""
