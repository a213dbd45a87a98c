"""What a worker serves: health, metrics, its model and predictions."""
