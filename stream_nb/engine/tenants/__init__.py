"""`model.per`: a model for each tenant, stored by shards and merged as a single model is."""
