"""Files as people have them, read as a stream of rows; and rows written back with predictions."""
