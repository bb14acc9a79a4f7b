"""What can go wrong, named for the caller's situation. Anything else that is raised is a bug."""

from typing import ClassVar


class ArchonError(Exception):
    """A refusal that is safe to show: its cause, and what to do about it."""

    status: ClassVar[int] = 500

    def __init__(self, message: str, *, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message} ({self.hint})" if self.hint else self.message


class Invalid(ArchonError):
    """The input is wrong, or does not fit the present state."""

    status = 400


class ConfigError(Invalid):
    """A file or variable that the operator wrote is wrong."""


class Hung(Invalid):
    """A file does not answer. It is no ConfigError, which holds until the file changes."""


class Unauthenticated(ArchonError):
    status = 401


class Forbidden(ArchonError):
    status = 403


class NotFound(ArchonError):
    status = 404


class Conflict(ArchonError):
    """Someone or something else got there first."""

    status = 409


class TooLarge(ArchonError):
    status = 413


class Overloaded(ArchonError):
    """A stated limit is reached. Nothing was recorded; try again later."""

    status = 429


class Unavailable(ArchonError):
    """The journal can't be read or committed now. Trying again is safe."""

    status = 503


BY_STATUS = {kind.status: kind for kind in ArchonError.__subclasses__()}
