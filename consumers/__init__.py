"""The Kafka service: clients, the worker loop, partition state, metrics and HTTP."""
