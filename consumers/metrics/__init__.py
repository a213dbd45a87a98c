"""What is measured of a worker's committed work, and its form for Prometheus."""
