"""Keys: the names of what a model counts.

A key is a kind and a field, such as `gamount`. The key of a token (a category, a word or a
counted thing) goes on with a separator and the token, and the part before is its group's key.

>>> key = token_prefix(Kind.CATEGORICAL, "country") + "DE"
>>> group_of(key), field_of(key), token_of(key)
('ccountry', 'country', 'DE')
"""

from enum import StrEnum

SEPARATOR = "\x1f"


class Kind(StrEnum):
    """How a feature is modelled. The value is the first letter of its keys."""

    GAUSSIAN = "g"
    CATEGORICAL = "c"
    TEXT = "t"
    COUNTS = "n"


def feature_key(kind: Kind, field: str) -> str:
    """The key of a Gaussian feature, or of a group of tokens."""
    return kind.value + field.replace(SEPARATOR, " ")


def token_prefix(kind: Kind, field: str) -> str:
    """What goes before a token to make its key."""
    return feature_key(kind, field) + SEPARATOR


COUNT_PREFIX = token_prefix(Kind.COUNTS, "")
"""All counted fields are the tokens of one multinomial group."""


def group_of(key: str) -> str:
    """The key of a token's group. Any other key is its own group."""
    return key.partition(SEPARATOR)[0]


def token_of(key: str) -> str:
    """The category, word or counted field that a token's key names."""
    return key.partition(SEPARATOR)[2]


def field_of(key: str) -> str:
    """The field of the event that a key comes from."""
    return token_of(key) if key.startswith(COUNT_PREFIX) else group_of(key)[1:]
