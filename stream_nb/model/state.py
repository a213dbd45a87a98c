"""The arrays that the kernels work on.

`weight` has a column for each class and a slot (a row) for each thing that is counted: the
classes themselves, each Gaussian feature, each token, and each group of tokens.
"""

from typing import NamedTuple

import numpy as np

from stream_nb.model.arrays import Floats, Structured

UNKNOWN_SLOT = 0
"""Where keys that the model has never learned point. It gives no evidence and learns nothing."""
PRIOR_SLOT = 1

# The roles of slots.
NOTHING, FEATURE, TOKEN, CATEGORY_GROUP, TEXT_GROUP, COUNT_GROUP = range(6)

HEAD = np.dtype(
    [
        ("classes", "i8"),  # columns in use
        ("learned", "i8"),  # events in these statistics
        ("clock", "i8"),  # events learned by the whole service: the unit of forgetting
        ("width", "i8"),  # the least number of counted fields
        ("decay", "f8"),  # 1 / half-life, or 0
        ("alpha", "f8"),
        ("text_alpha", "f8"),
    ]
)

ENTRY = np.dtype(
    [
        ("stamp", "i8"),  # the clock to which this slot's weights have been faded
        ("link", "u4"),  # a feature's row in `moments`; a token's group
        ("size", "u4"),  # how many tokens a group has learned
        ("last", "u4"),  # the class that a feature last learned
        ("role", "u1"),
        ("known", "?"),  # slots are made before a batch runs, and count only once learned
        ("pending", "u1"),  # a feature's updates since its densities were derived: 0, 1 or more
        ("regular", "?"),  # each class of this feature has a variance of its own
    ]
)

MOMENT = np.dtype(
    [
        ("mean", "f8"),
        ("variance", "f8"),
        # The density that scoring uses, derived from the above.
        ("centre", "f8"),
        ("precision", "f8"),  # 1 / (2 variance)
        ("log_height", "f8"),  # -log(deviation)
    ]
)


class State(NamedTuple):
    """A model's statistics. Arrays have spare rows and columns, which are zero."""

    head: Structured
    entries: Structured
    weight: Floats
    moments: Structured
