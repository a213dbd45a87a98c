"""Errors that are the user's to mend."""


class UserError(ValueError):
    """Bad input or settings. The message is one line that names the cause and, if any, the fix."""


class LimitError(UserError):
    """Learning this would make the model larger than its limits allow."""


class DamagedError(UserError):
    """Stored data that cannot be read: cut short, altered, or written by a later release."""


class MisfitError(UserError):
    """Stored statistics that the present settings would give another meaning."""


class TryLater(Exception):
    """Something that decoding needs is away for now. The same records will be tried again."""
