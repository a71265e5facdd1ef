"""The errors that are the user's to fix."""


class InputError(ValueError):
    """Bad input or usage. The message names the cause and, where there is one, the remedy."""


class NeedsOptionError(InputError):
    """Its remedy is an option of the command. A window shows `cause`, and asks in its own way."""

    remedy = ""

    @property
    def cause(self) -> str:
        return self.args[0]

    def __str__(self) -> str:
        return self.cause + self.remedy


class DoubtfulPriorError(NeedsOptionError):
    remedy = ". If it is the right one, give --trust-prior"


class UnknownIntervalError(NeedsOptionError):
    remedy = "; give --interval-days"


class EditedResultError(NeedsOptionError):
    remedy = "; choose a new folder, or give --overwrite to discard it"
