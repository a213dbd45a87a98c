"""The table: the one form that events have, whatever they came as."""
