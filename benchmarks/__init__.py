"""Speed and accuracy beside the best alternatives. Run `python -m benchmarks --help`."""
