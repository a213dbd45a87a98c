"""What a shard has learned, as Kafka stores it: written, restored and followed."""
