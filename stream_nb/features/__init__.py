"""Features: what each value of the table means to a model."""
