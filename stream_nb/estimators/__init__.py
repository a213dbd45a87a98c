"""The library's classifiers: River's interface, arrays and frames, on the compiled model."""
