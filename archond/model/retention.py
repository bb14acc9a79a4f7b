"""How much history a home keeps."""

from typing import Annotated

from msgspec import Meta

from archond.model.table import Table

LAST_RUNS_KEPT = 5
"""So many of each binding's runs stay, however old they are."""


class Retention(Table, frozen=True):
    days: Annotated[int, Meta(ge=1, le=36_500)] | None = None
    keep_runs: Annotated[int, Meta(ge=0, le=10**9)] | None = None
    """For each binding."""
    keep_receipts: Annotated[int, Meta(ge=1, le=10**9)] | None = None
    """For each source. It bounds those that start no run."""


FOR_A_NEW_HOME = Retention(days=90, keep_runs=1000, keep_receipts=1000)
