"""What an operator does to a service from outside: look at it, export it, rewrite its state."""
