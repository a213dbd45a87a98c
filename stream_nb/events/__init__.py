"""Events: from bytes, dicts, arrays and frames to the Batch that a model takes."""
