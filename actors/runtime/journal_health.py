"""What is known to be wrong with the journal. Each change of that is logged once."""

from archond.errors import Unavailable
from archond.journal.database import Corrupt
from archond.log import log


class JournalHealth:
    def __init__(self) -> None:
        self.failure: Unavailable | None = None
        """The latest, until a write succeeds."""
        self._damage: Unavailable | None = None
        """It stays until a restart, since a write that avoids the damage proves nothing."""

    @property
    def trouble(self) -> Unavailable | None:
        return self.failure or self._damage

    def failed(self, error: Unavailable) -> None:
        if str(error) not in (str(self.failure), str(self._damage)):
            log.error("journal_trouble", error=str(error))
        kept = type(error)(error.message, hint=error.hint)  # A traceback would keep its work alive.
        if isinstance(error, Corrupt):
            self._damage = kept
        else:
            self.failure = kept

    def recovered(self) -> None:
        self.failure = None
        if not self._damage:
            log.info("journal_recovered")
