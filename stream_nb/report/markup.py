"""HTML, from the Jinja templates beside this file. They escape all that is not `Markup`.

A piece needs `STYLE`, and an element of the class "snb" around it. None runs a script or loads
anything, and each fits any width.

>>> print(parts.legend([("<b>", "c0")]))
<p class="legend"><span><i class="c0"></i>&lt;b&gt;</span></p>
"""

from collections.abc import Callable
from importlib.resources import files
from typing import Protocol, cast

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup


class Macros(Protocol):
    """A template's macros, as functions."""

    def __getattr__(self, name: str) -> Callable[..., Markup]: ...


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def macros(template: str, **names: object) -> Macros:
    """Load a template, whose macros may use the `names`."""
    return cast(Macros, _templates.get_template(template).make_module(names))


parts = macros("parts.html")
STYLE = Markup(files(__package__).joinpath("templates/style.css").read_text("utf-8"))
