"""A step's output as markup, in its colours and with a word marked. All else stays text."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from markupsafe import Markup, escape

from archond.text import printable
from archond.workflow.engine.screen import COLOUR

if TYPE_CHECKING:
    from rich.ansi import AnsiDecoder
    from rich.style import Style

_EFFECTS = ("bold", "dim", "italic", "underline", "strike")


class Painter:
    """For one stream of one step, whose colour lasts from one piece of text to the next."""

    def __init__(self, word: str | None) -> None:
        self._word = re.compile(f"({re.escape(word)})", re.IGNORECASE) if word else None
        self._decoder: AnsiDecoder | None = None
        self._classes = ""

    def paint(self, text: str) -> Markup:
        painted = []
        for index, part in enumerate(COLOUR.split(text)):
            if index % 2:
                self._obey(part)
            elif part and self._classes:
                painted.append(f'<i class="{self._classes}">{self._marked(part)}</i>')
            else:
                painted.append(self._marked(part))
        return Markup("".join(painted))

    def _obey(self, code: str) -> None:
        if self._decoder is None:
            from rich.ansi import AnsiDecoder  # Most logs have no colour.

            self._decoder = AnsiDecoder()
        self._decoder.decode_line(code)
        self._classes = _classes_of(self._decoder.style)

    def _marked(self, text: str) -> str:
        parts = self._word.split(printable(text)) if self._word else [printable(text)]
        return "".join(
            f"<mark>{escape(part)}</mark>" if index % 2 else escape(part)
            for index, part in enumerate(parts)
        )


@lru_cache(maxsize=256)
def _classes_of(style: "Style") -> str:
    """The policy allows no inline style, so each colour becomes the nearest of the basic eight."""
    from rich.color import ColorSystem

    classes = [effect for effect in _EFFECTS if getattr(style, effect)]
    for prefix, colour in (("ink", style.color), ("paper", style.bgcolor)):
        if colour and not colour.is_default:
            classes.append(
                f"{prefix} {prefix}{(colour.downgrade(ColorSystem.STANDARD).number or 0) % 8}"
            )
    return " ".join(classes)
