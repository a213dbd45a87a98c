"""Logical types: the decimals and times that Avro and Kafka Connect write as bytes and integers.

>>> convert({"amount": "BOI="}, {"amount": conversion("decimal", scale=2)})
{'amount': 12.5}
"""

import math
from base64 import b64decode
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any, Union

from stream_nb.values import LARGEST

Conversion = Union[Callable[[Any], Any], dict[str, "Conversion"], None]  # noqa: UP007
"""For a value; for each of an object's fields that needs one; or none."""

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
DAY = 86_400_000
_DEBEZIUM, _CONNECT = "io.debezium.time.", "org.apache.kafka.connect.data."


@dataclass(frozen=True)
class Timestamp:
    """Turns a count of units since 1970 into a time. `unit` is in milliseconds."""

    unit: float

    def __call__(self, count: float) -> datetime | str:
        try:
            return EPOCH + timedelta(milliseconds=count * self.unit)
        except OverflowError:  # As PostgreSQL's "infinity" is written.
            return "infinity" if count > 0 else "-infinity"


def _date(days: int) -> str:
    return str(Timestamp(DAY)(days)).partition(" ")[0]


def _time_of_day(unit: float, count: int) -> str:
    return (EPOCH + timedelta(milliseconds=count * unit % DAY)).time().isoformat()


def _bytes(value: bytes | str) -> bytes:
    return b64decode(value, validate=True) if isinstance(value, str) else value


def decimal(scale: int, unscaled: bytes | str | float) -> float:
    """The number that a big-endian integer stands for. Connect can also write it plainly."""
    if not isinstance(unscaled, bytes | str):
        return unscaled
    whole = int.from_bytes(_bytes(unscaled), signed=True)
    if whole.bit_length() > 10_000 or abs(scale) > 3_000:
        return math.inf
    return exact(Decimal(f"{whole}e{-scale}"))


def exact(number: Decimal) -> float:
    """A whole number that a float would round stays an integer, since it may be an id."""
    rounded = float(number)
    is_long = 2**53 <= abs(rounded) <= LARGEST and number == number.to_integral_value()
    return int(number) if is_long else rounded


def binary(value: bytes | str) -> str:
    """Bytes are text in hexadecimal, as they are from a Parquet file."""
    return _bytes(value).hex()


def plain(value: Any) -> Any:
    """A library's value, with its bytes, durations and decimals as every format has them."""
    match value:
        case dict():
            return {str(plain(key)): plain(member) for key, member in value.items()}
        case list():
            return list(map(plain, value))
        case bytes():
            return binary(value)
        case timedelta():
            return value.total_seconds()
    return exact(value) if isinstance(value, Decimal) else value


_CONVERSIONS: dict[str, Conversion] = {
    "date": _date,
    _DEBEZIUM + "Date": _date,
    _CONNECT + "Date": _date,
    _CONNECT + "Time": partial(_time_of_day, 1),
    _CONNECT + "Timestamp": Timestamp(1),
    _DEBEZIUM + "MicroDuration": lambda count: count / 1e6,
    "io.debezium.data.VariableScaleDecimal": lambda its: decimal(its["scale"], its["value"]),
}
for _avro, _debezium, _unit in (
    ("millis", "", 1),
    ("micros", "Micro", 1e-3),
    ("nanos", "Nano", 1e-6),
):
    for _name in (
        f"timestamp-{_avro}",
        f"local-timestamp-{_avro}",
        f"{_DEBEZIUM}{_debezium}Timestamp",
    ):
        _CONVERSIONS[_name] = Timestamp(_unit)
    for _name in f"time-{_avro}", f"{_DEBEZIUM}{_debezium}Time":
        _CONVERSIONS[_name] = partial(_time_of_day, _unit)


def conversion(name: str | None, scale: int | str = 0) -> Conversion:
    """For Avro's `logicalType`, or the name of a Connect schema."""
    if name in ("decimal", _CONNECT + "Decimal"):
        return partial(decimal, int(scale))
    return _CONVERSIONS.get(name or "")


def of_fields(fields: dict[str, Conversion]) -> Conversion:
    """For an object whose fields have these."""
    return {name: its for name, its in fields.items() if its} or None


def of_items(items: Conversion) -> Conversion:
    """For an array or a map whose items have this one."""

    def each(values: Any) -> Any:
        if isinstance(values, dict):
            return {key: convert(value, items) for key, value in values.items()}
        return [convert(value, items) for value in values]

    return each if items else None


def convert(value: Any, its: Conversion) -> Any:
    """What a value stands for."""
    if its is None or value is None:
        return value
    if callable(its):
        return its(value)
    return value | {name: convert(value[name], its[name]) for name in its if name in value}
