"""The agent's kernels beside their peers, in one process: `python -m benchmarks.kernels`."""
