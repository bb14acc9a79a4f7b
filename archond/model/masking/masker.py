"""Finding the forms of many secrets at once, in a text or in a stream.

Fifty secrets have hundreds of forms, and a search for each would read the text hundreds of times.
So the text is sampled first: one word of four bytes in every `stride`. A form that is at least
`stride + 3` long can't lie between two samples, so one of them equals the word at one of the form's
first `stride` offsets. A dictionary leads from those words to their forms, and only these suspects
are searched for, along with the forms that are too short. Most text has no suspect, and costs one
lookup for each sample, in a loop that runs in C. An Aho-Corasick library is only a third faster,
and would be one more compiled dependency in the keeper.
"""

from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from typing import overload

from archond.model.masking.forms import Secret, forms_of, is_secret_name

_WORD = 4
_STRIDES = (4, 8, 12, 16, 24, 32)
_BLOCK_BYTES = 96 * 128
"""A suspect is searched for only in the block where it came up. Each stride divides it."""
_LOOKUP_COST = 150
"""Of one sample, in the bytes that a search for one form gets through in that time."""
_TELLING_START = 12
"""How much of a token must be there for it to be known when the rest is cut off."""


class Masker:
    def __init__(self, secrets: tuple[Secret, ...] = ()) -> None:
        """Of two names for one value, the later is shown."""
        self.secrets = secrets
        self._names = {form: name for name, value in secrets for form in forms_of(value)}
        self._tokens = {
            value[:_TELLING_START]: (name, value)
            for name, value in secrets
            if _is_token(name, value)
        }
        self._names |= {start: name for start, (name, _) in self._tokens.items()}
        # A secret such as PASSWORD is part of what it is replaced by, which must stay as it is.
        own = {_placeholder(name): name for name, _ in secrets}
        all_own = b" ".join(own)
        self._names |= own if any(form in all_own for form in self._names) else {}

        self._forms = forms = sorted(self._names)
        self.longest = max(map(len, forms), default=0)
        self._longest_line = max((len(form.partition(b"\n")[0]) for form in forms), default=0)
        self._of_many_lines = [form for form in forms if b"\n" in form[:-1]]
        self._stride = stride = min(
            _STRIDES, key=lambda each: _LOOKUP_COST / each + len(_too_short(forms, each))
        )
        self._always_suspect = _too_short(forms, stride)
        self._suspects: dict[int, tuple[bytes, ...]] = {}
        for form in self._names.keys() - self._always_suspect:
            for offset in range(_WORD):
                for word in _words(form[offset : offset + stride]):
                    self._suspects[word] = (*self._suspects.get(word, ()), form)

    def including(self, secrets: list[Secret]) -> "Masker":
        if set(secrets) <= set(self.secrets):
            return self
        return _masker_for(tuple(dict.fromkeys([*self.secrets, *secrets])))

    def mask(self, data: bytes) -> bytes:
        return MaskedStream(self).feed(data, final=True)

    @overload
    def mask_text(self, text: str) -> str: ...
    @overload
    def mask_text(self, text: str | None) -> str | None: ...
    def mask_text(self, text: str | None) -> str | None:
        if not (text and self.secrets):
            return text
        return self.mask(text.encode(errors="surrogateescape")).decode(errors="surrogateescape")

    def found_in(self, data: bytes) -> list[Secret]:
        names = {name for _, _, name in self.find(data)}
        return [secret for secret in self.secrets if secret[0] in names]

    def find(self, data: bytes) -> Iterator[tuple[int, int, str]]:
        """The start, end and name of each secret, in no order. They may overlap."""
        for block in range(0, len(data) if self.secrets else 0, _BLOCK_BYTES):
            samples = _words(data[block : block + _BLOCK_BYTES])[:: self._stride // _WORD]
            suspects = (self._suspects[word] for word in self._suspects.keys() & samples)
            for form in set(self._always_suspect).union(*suspects):
                # Its sample lies in this block. It may itself begin before, and end after.
                end, limit = max(0, block - self._stride), block + _BLOCK_BYTES + len(form)
                while (start := data.find(form, end, limit)) >= 0:
                    end = self._end_of(form, data, start)
                    yield start, end, self._names[form]

    def _end_of(self, form: bytes, data: bytes, start: int) -> int:
        """The start of a token takes in as much of the rest as follows it."""
        whole = self._tokens[form][1] if form in self._tokens else form
        if data.startswith(whole, start):
            return start + len(whole)
        pairs = enumerate(zip(whole, data[start : start + len(whole)], strict=False))
        return start + next((at for at, (a, b) in pairs if a != b), len(data) - start)

    def undecided_from(self, data: bytes) -> int:
        """Where the longest end of `data` begins that more bytes could turn into a secret."""
        first, forms = len(data), self._forms
        last_line = data.rfind(b"\n", 0, -1) + 1
        for start in range(max(last_line, len(data) - self._longest_line - 1), len(data)):
            rest = data[start:]
            if (after := bisect_right(forms, rest)) < len(forms) and forms[after].startswith(rest):
                first = start
                break
        for form in self._of_many_lines:
            line, start = form[: form.index(b"\n") + 1], max(0, len(data) - len(form) + 1)
            while 0 <= (start := data.find(line, start)) < first:
                if form.startswith(data[start:]):
                    first = start
                start += 1
        return first


class MaskedStream:
    """Masks what comes in pieces. Whatever may be the start of a secret waits for the next."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._held = b""
        self._done = 0
        """How much of `_held` is only there to be matched, and must not be given out."""

    def feed(self, chunk: bytes, *, final: bool = False) -> bytes:
        if not self._masker.secrets:
            return chunk
        data, done, parts = self._held + chunk, self._done, []
        decided = len(data) if final else self._masker.undecided_from(data)
        for start, end, name in sorted(self._masker.find(data), key=_longest_first):
            if start < decided and end > done:
                parts += [data[done:start], _placeholder(name)]
                done = end
        self._held, self._done = data[decided:], max(0, done - decided)
        return b"".join([*parts, data[done:decided]])

    def skip(self, chunk: bytes) -> int:
        """Pass over a piece unread. A secret that begins in it is still masked in the next.

        Gives how many bytes are left out, with those that were waiting.
        """
        left_out = len(self._held) - self._done + len(chunk)
        if longest := self._masker.longest:
            self._held = (self._held + chunk[-longest:])[-longest:]
            self._done = len(self._held)
        return left_out


@lru_cache(maxsize=4)
def _masker_for(secrets: tuple[Secret, ...]) -> Masker:
    """Most runs of a home have the same secrets."""
    return Masker(secrets)


def _placeholder(name: str) -> bytes:
    return b"${%b}" % name.encode(errors="replace")


def _is_token(name: str, value: bytes) -> bool:
    """Whether its start is its own, unlike that of an address, a path or a key's armour."""
    start = value[:_TELLING_START].replace(b"-", b"a", 3).replace(b"_", b"a")
    return is_secret_name(name) and len(value) > _TELLING_START and start.isalnum()


def _too_short(forms: list[bytes], stride: int) -> list[bytes]:
    return [form for form in forms if len(form) < stride + _WORD - 1]


def _words(data: bytes) -> memoryview:
    return memoryview(data)[: len(data) - len(data) % _WORD].cast("I")


def _longest_first(found: tuple[int, int, str]) -> tuple[int, int, str]:
    return found[0], -found[1], found[2]


NO_SECRETS = Masker()
