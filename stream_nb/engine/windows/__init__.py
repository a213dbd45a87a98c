"""Windows: the recent events of each key, from which `[derived]` features are computed."""
