"""Many plain models in one array, so that one kernel serves a batch of mixed tenants."""
