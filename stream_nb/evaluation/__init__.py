"""How good the predictions were: scores, baselines, the learning curve and drift."""
