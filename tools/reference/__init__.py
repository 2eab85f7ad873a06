"""PyTorch as the reference for apcc. Shared by the examples, benchmarks and end-to-end tests."""
