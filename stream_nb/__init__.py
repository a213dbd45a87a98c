"""Online Naive Bayes for streams."""
