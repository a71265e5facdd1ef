"""The one error that is the user's to fix."""


class InputError(ValueError):
    """Bad input or usage. The message names the cause and, where there is one, the remedy."""
