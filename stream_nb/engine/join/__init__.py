"""The join: events wait here for their labels. `rules.py` says what happens to each record."""
