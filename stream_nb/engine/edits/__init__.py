"""Editing all that a service or a saved file holds: models, scores and waiting events."""
