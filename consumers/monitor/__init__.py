"""What an operator sees of a worker: metrics, health, the model over HTTP, and logs."""
