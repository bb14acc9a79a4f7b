"""Telling which key a person meant, when the one that they wrote is not known."""

import re
from collections.abc import Iterable

_SHORTEST_WITH_ONE_TYPO = 4
_SHORTEST_WITH_TWO = 9


def folded(key: str) -> str:
    """What `depends_on`, `depends-on`, `dependsOn` and `Depends On` have in common."""
    return re.sub(r"[\W_]", "", key).lower()


def slip_for(key: str, known: Iterable[str]) -> str | None:
    """The known key that `key` plainly stands for: the same in another style, or with a typo.

    A typo is one letter added, dropped or changed, or two neighbours swapped. A short key may have
    none, since it is one typo away from many real words.
    """
    written, by_folded = folded(key), {folded(each): each for each in known}
    for typos, shortest in enumerate((0, _SHORTEST_WITH_ONE_TYPO, _SHORTEST_WITH_TWO)):
        for word, meant in by_folded.items():
            if len(word) >= shortest and _within(typos, written, word):
                return meant
    return None


def _within(typos: int, written: str, word: str) -> bool:
    if written == word:
        return True
    if typos == 0 or abs(len(written) - len(word)) > typos:
        return False
    while written and word and written[0] == word[0]:
        written, word = written[1:], word[1:]
    rests = [(written[1:], word), (written, word[1:]), (written[1:], word[1:])]
    if written[:2] == word[1::-1]:
        rests.append((written[2:], word[2:]))
    return any(_within(typos - 1, *rest) for rest in rests)
