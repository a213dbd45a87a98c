"""What a task takes, what it keeps of an event that waits, and what it hands back."""
