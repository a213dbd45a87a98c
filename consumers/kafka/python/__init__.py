"""The interface over kafka-python, with the guards that its transactions need."""
