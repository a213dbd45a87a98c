"""Apache Kafka on loopback, from Maven's artifacts, for tests, benchmarks and `make kafka`."""
