"""Settings that name a function of the user's."""

import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from stream_nb.errors import UserError


def import_function(setting: str, name: str) -> Callable[..., Any]:
    """The function that `module:function` names. The module may be in the working folder."""
    if "" not in sys.path:
        sys.path.append("")
    try:
        function: Callable[..., Any] = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"cannot load {setting} {name!r}: {error}") from None
    if not callable(function):
        raise UserError(f'{setting} must be "module:function", not {name!r}')
    return function
