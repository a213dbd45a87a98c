"""The tracker: the expert that follows the latest events.

It scores like Naive Bayes, one term for each feature, but from statistics that forget and with
weights that it learns. Each shard has its own.
"""
