"""What a commit knows of any state, and the local cache of what is too large for memory."""
