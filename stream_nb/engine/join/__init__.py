"""The join: events wait here for their labels.

Records come in as `arrivals.py`, and `join.py` takes them through `rules.py`. What waits is an
entry in `queue.py` with a row of `rows.py`, and `blocks.py` stores both.
"""
