"""The interface over kafka-python, with the guards that its transactions need."""

from consumers.kafka.python import patches as patches
