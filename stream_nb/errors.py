"""The one kind of error that is the user's to mend."""


class UserError(ValueError):
    """Bad input or settings. The message is one line that names the cause and, if any, the fix."""
