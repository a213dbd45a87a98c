"""Awkward histories and their right answers, for the library, replay and the worker alike.

A case learns `learn`, then is asked about `ask`. It must `predict` a class, give `probabilities`,
answer the `same_as` for another event, or know so many `classes`. An event that is `rejected`
comes before the question, and must teach nothing.
"""

import pytest


def lessons(field, **values_by_class):
    return [[{field: x}, label] for label, values in values_by_class.items() for x in values]


def beside(events, **columns):
    """The events, each with its own value of further fields."""
    rows = zip(events, *columns.values(), strict=True)
    return [[x | dict(zip(columns, more, strict=True)), y] for (x, y), *more in rows]


def case(name, learn, ask, **expected):
    return {"name": name, "learn": learn, "ask": ask} | expected


APART = lessons("u", low=[10, 12, 14], high=[30, 32, 34])
FIXED = lessons("u", flat=[4, 4, 4, 4], spread=[10, 12, 14])
TEXT = {"text": ["note"]}

ALL = [
    case("an empty model", [], {"u": 3}, predict=None),
    case("a single class", lessons("u", only=[4, 6]), {"u": -900}, predict="only"),
    case("a class's constant", FIXED, {"u": 4}, predict="flat"),
    case("away from a class's constant", FIXED, {"u": 11}, predict="spread"),
    case("a constant in each class", lessons("u", x=[2] * 4, y=[3] * 2), {"u": 3}, predict="y"),
    case(
        "one constant in all classes",
        beside(APART, version=[7] * 6),
        {"u": 22.1, "version": 8},
        same_as={"u": 22.1},
    ),
    case("a class seen once", lessons("u", x=[10, 12, 14], y=[25]), {"u": 24.8}, predict="y"),
    case("far beyond both", lessons("u", x=[0, 2] * 3, y=[20, 22]), {"u": 90}, predict="y"),
    case("absurdly far", lessons("u", x=[0, 2] * 3, y=[17, 25]), {"u": -3e19}, predict="y"),
    case(
        "hundredths on top of billions",
        lessons("u", x=[4e9 + 0.02, 4e9 + 0.03, 4e9 + 0.04], y=[4e9 + 0.1, 4e9 + 0.12]),
        {"u": 4e9 + 0.11},
        predict="y",
    ),
    case(
        "vast units",
        lessons("u", x=[2e14, 3e14, 4e14, 3e14], y=[8e14, 9e14, 1e15]),
        {"u": 9e14},
        predict="y",
    ),
    case(
        "a minute signal beside vast noise",
        beside(
            lessons("u", x=[2e-7, 3e-7, 4e-7, 3e-7], y=[8e-7, 9e-7, 1e-6]),
            noise=[4e7, 6e7, 5e7, 5e7, 6e7, 4e7, 5e7],
        ),
        {"u": 9e-7, "noise": 5e7},
        predict="y",
    ),
    case(
        "a number that only one class has had",
        APART + beside(lessons("u", low=[11, 13]), added=[5, 9]),
        {"u": 22.5, "added": 7},
        same_as={"u": 22.5},
    ),
    case(
        "a category that only one class has had",
        APART + beside(lessons("u", low=[12] * 6), added="mmmmmn"),
        {"u": 21, "added": "m"},
        same_as={"u": 21},
    ),
    case(
        "null",
        beside([*APART, APART[0]], v=[1, 2, 3, 5, 6, 7, None]),
        {"u": 22.2, "v": None},
        same_as={"u": 22.2},
    ),
    case(
        "N/A among numbers",
        APART + beside(lessons("u", low=["N/A", "null", "?"], high=["N/A"]), v=[2] * 4),
        {"u": "N/A", "v": 2},
        same_as={"v": 2},
    ),
    case(
        "NA among names",
        lessons("country", x=["NA"] * 2, y=["ZA"] * 3),
        {"country": "NA"},
        predict="x",
    ),
    case(
        "numbers in quotes",
        lessons("u", x=["10", "12", "14"], y=["30", "32", "34"]),
        {"u": 29.5},
        predict="y",
    ),
    case(
        "a number declared a category",
        lessons("mcc", x=[4111, 4111, 7995, 7995], y=[5812] * 3),
        {"mcc": "5812"},
        settings={"categorical": ["mcc"]},
        predict="y",
    ),
    case(
        "another spelling of a category",
        lessons("town", x=["M\u00e1laga"] * 2, y=["Vigo"] * 3),
        {"town": "MA\u0301LAGA  "},
        predict="x",
    ),
    case(
        "a new category",
        lessons("os", x=["ios"] * 7, y=["linux"]),
        {"os": "plan9"},
        probabilities={"x": 7 / 8, "y": 1 / 8},
    ),
    case(
        # The number tells nothing. For x, 6/8 * (5+1)/(6+2); for y, 2/8 * (0+1)/(2+2).
        "one prior for a number and a category",
        beside(lessons("u", x=[4, 8] * 3, y=[4, 8]), os=["ios"] * 5 + ["linux"] * 3),
        {"u": 5, "os": "ios"},
        probabilities={"x": 0.9, "y": 0.1},
    ),
    case(
        "new words",
        lessons("note", x=["fine thanks, fine thanks"] * 7, y=["prize"]),
        {"note": "wholly unheard of"},
        settings=TEXT,
        probabilities={"x": 7 / 8, "y": 1 / 8},
    ),
    case(
        "words that differ in their vowel signs",
        lessons("note", x=["दिन साफ"], y=["दान कम"] * 2),
        {"note": "दिन दिन"},
        settings=TEXT,
        predict="x",
    ),
    case(
        "a script without spaces",
        lessons("note", x=["我的订单还没到"], y=["请帮我修改密码"] * 2),
        {"note": "订单还没"},
        settings=TEXT,
        predict="x",
    ),
    case(
        "sentences that nobody declared",
        lessons("note", x=["my invoice shows the wrong amount"], y=["I cannot log in today"] * 2),
        {"note": "which amount does this invoice have"},
        predict="x",
    ),
    case(
        "tags in another order",
        lessons("tags", x=[["gift", "express"]] * 2, y=[["bulk", "freight"]] * 3),
        {"tags": ["express", "gift"]},
        predict="x",
    ),
    case(
        "a hash that reads like an exponent",
        APART + beside(lessons("u", low=[12]), commit=["7e310452"]),
        {"u": 32, "commit": "4e888123"},
        predict="high",
    ),
    case(
        "alpha of 0",
        beside(lessons("os", x=["ios"], y=["linux"] * 2), plan=["free", "pro", "free"]),
        {"os": "ios", "plan": "free"},
        settings={"alpha": 0},
        predict="x",
    ),
    case(
        "four spellings of a label",
        [[{"u": u}, label] for u, label in enumerate([7, 7.0, "7", "7 "])],
        {"u": 1},
        classes=1,
    ),
    case(
        "a number too large",
        APART,
        {"u": 33},
        rejected=[{"v": 2, "u": -1e150}, "high"],
        predict="high",
    ),
    case(
        "a negative count",
        beside(lessons("p", x=[5], y=[1]), q=[1, 5]),
        {"p": 0, "q": 4},
        settings={"counts": ["p", "q"]},
        rejected=[{"q": 40, "p": -1}, "x"],
        predict="y",
    ),
]
CASES = [pytest.param(each, id=each["name"]) for each in ALL]
