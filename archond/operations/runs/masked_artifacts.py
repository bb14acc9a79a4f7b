"""Artifacts stay exact on disk, for later steps. A reader of the API gets them masked."""

from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

from archond.config.environment import step_environment
from archond.config.home import Home
from archond.config.masked_values import read_with_secrets
from archond.errors import ConfigError, Forbidden
from archond.model.masking.masker import NO_SECRETS, MaskedStream, Masker
from archond.model.plan import Plan

CHUNK_BYTES = 256 * 1024


async def masker_of(home: Home, plan: Plan, user_id: str) -> Masker:
    """For the secrets that a run would have today."""

    def environment() -> dict[str, str]:
        try:
            return step_environment(home, plan, user_id)
        except ConfigError:  # As when its env_file is long gone. The others are still read.
            return {}

    _, secrets = await read_with_secrets(home, plan, user_id, environment)
    return NO_SECRETS.including(secrets)


def masked_chunks(file: BinaryIO, masker: Masker) -> Iterator[bytes]:
    stream = MaskedStream(masker)
    with file:
        yield from map(stream.feed, iter(partial(file.read, CHUNK_BYTES), b""))
    yield stream.feed(b"", final=True)


def refuse_if_secret(file: BinaryIO, masker: Masker) -> None:
    """For a file that is not text, and that masking would damage."""
    end = b""
    while masker.secrets and (chunk := file.read(CHUNK_BYTES)):
        if found := masker.found_in(end := end[-masker.longest :] + chunk):
            file.close()
            problem = f"The file holds the value of {found[0][0]}, and can't be masked"
            raise Forbidden(problem, hint="an admin can download it")
    file.seek(0)
