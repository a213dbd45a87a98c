"""The task: join, derive, predict, score and learn one batch. `task.py` has the steps."""
