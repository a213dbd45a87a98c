"""Sufficient statistics, the compiled kernels over them, and the saved-model format."""
