"""Each named model as the merge of its shards: what they store, and what it has published."""
