"""What one value means, whichever way it was spelled."""

import datetime
import hashlib
import math
import numbers
import re
import unicodedata
from decimal import Decimal
from typing import Any

import numpy as np

LARGEST = 1e100
NOT_AVAILABLE = frozenset(["na", "n/a", "?", "null"])
LONGEST_NAME = 200

_DECIMAL = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_PLAIN_FRACTION = re.compile(r"-?(?:0|[1-9][0-9]*)\.[0-9]+")


def as_json_type(value: Any) -> Any:
    """A Python caller's value as the type that JSON would have carried it in."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, bool):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real | Decimal):
        return float(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if hasattr(value, "keys"):
        return dict(value)
    return str.__str__(value)[:] if isinstance(value, str) else str(value)


def parse_number(text: str) -> float | None:
    """The number that a stripped string spells, if it is decimal and within range."""
    if _DECIMAL.fullmatch(text) and abs(number := float(text)) <= LARGEST:
        return number
    return None


def number_name(number: float) -> str:
    """One spelling for each number, so that 1 and 1.0 are one class, id or category."""
    return str(int(number)) if isinstance(number, int) or number.is_integer() else repr(number)


def respell(text: str) -> str:
    """A stripped string as `number_name` spells it, if it is a fraction. "007" stays as it is."""
    return number_name(float(text)) if _PLAIN_FRACTION.fullmatch(text) else text


def fold(text: str) -> str:
    """Text without the differences of surrounding space, letter case and Unicode form."""
    if text.isascii():
        return text.strip().lower()
    folded = unicodedata.normalize("NFKC", text).casefold()
    return unicodedata.normalize("NFKC", folded).strip()


def storable(name: str) -> str:
    """A name that encodes as UTF-8 and is of bounded length. Long ones end in their digest."""
    if len(name) <= LONGEST_NAME and name.isascii():
        return name
    encoded = name.encode(errors="replace")
    if len(name) <= LONGEST_NAME:
        return encoded.decode()
    return f"{encoded.decode()[:100]}…{hashlib.blake2b(encoded, digest_size=8).hexdigest()}"


def id_text(value: object) -> str | None:
    """An id as it is compared, or None if there is none."""
    if type(value) is str:
        return value or None
    if value is None or value != value:
        return None
    return number_name(value) if type(value) is float else str(value)


def class_name(label: Any) -> str | None:
    """A label's class as it is named on the wire, or None if the label is missing."""
    if type(label) is not str:
        plain = as_json_type(label)
        if plain is None or (isinstance(plain, float) and math.isnan(plain)):
            return None
        if isinstance(plain, int | float) and not isinstance(plain, bool):
            return number_name(plain)
        label = str(plain)
    name: str = label.strip()
    if name.lower() in ("true", "false"):
        return name.lower()
    if not name.isascii():
        name = unicodedata.normalize("NFC", name.encode(errors="replace").decode())
    return respell(name) if name not in ("", "NaN") else None
