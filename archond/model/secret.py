"""How configuration names a secret without holding it."""

import re

from archond.model.base import Name, Record


class _Credential(Record, frozen=True, forbid_unknown_fields=True, tag_field="type"):
    pass


class EnvCredential(_Credential, frozen=True, tag="env"):
    name: str

    def __post_init__(self) -> None:
        # The value is left out of the message, as it may be the secret itself.
        if not re.fullmatch(r"(?!whsec_)[A-Za-z_][A-Za-z0-9_]*", self.name):
            raise ValueError("`name` must be the name of a variable that holds the secret")


class FileCredential(_Credential, frozen=True, tag="file"):
    path: Name

    def __post_init__(self) -> None:
        if not self.path.startswith(("/", "~/")):
            raise ValueError("`path` must be the absolute path of a file that holds the secret")


Credential = EnvCredential | FileCredential
