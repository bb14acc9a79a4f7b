"""The end of what a process printed, which is the text of its failure."""

import time

from archond.model.masking.masker import MaskedStream, Masker

BYTES_OF_EACH_STREAM = 1500

_SAME_MOMENT_SECONDS = 0.25
_BURYING_BYTES = 300
"""About as much of an error as a notice has room for."""


class LastWords:
    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._ends: dict[str, tuple[bytes, float]] = {}
        """With the time of its last read. The stream that was read last comes last."""

    def add(self, stream: str, chunk: bytes) -> None:
        kept = BYTES_OF_EACH_STREAM + self._masker.longest + 1
        end, _ = self._ends.pop(stream, (b"", 0))
        self._ends[stream] = (end + chunk[-kept:])[-kept:], time.monotonic()

    def text(self) -> str:
        ends = [(self._lines(end), at) for end, at in self._ends.values() if not end.isspace()]
        lines = [line for each, _ in ends for line in each]
        if len(ends) == 2:
            (earlier, earlier_at), (later, later_at) = ends
            # Two pipes don't tell which was written to last. So neither's last line may be buried.
            is_buried = sum(map(len, later)) > _BURYING_BYTES
            if earlier and is_buried and later_at - earlier_at < _SAME_MOMENT_SECONDS:
                lines = [*earlier[:-1], *later[:-1], earlier[-1], later[-1]]
        return b"\n".join(lines).decode(errors="replace").replace("\0", "").strip()

    def _lines(self, end: bytes) -> list[bytes]:
        stream = MaskedStream(self._masker)
        was_cut = stream.skip(end[:-BYTES_OF_EACH_STREAM])
        lines = stream.feed(end[-BYTES_OF_EACH_STREAM:], final=True).rstrip().splitlines()
        return lines[1:] if was_cut and len(lines) > 1 else lines
