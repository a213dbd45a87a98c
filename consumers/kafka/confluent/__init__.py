"""The interface over confluent-kafka (librdkafka)."""
