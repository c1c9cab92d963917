"""The one rule by which a marker matches a code."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

_NUMBER = re.compile(r"(?:s ?)?([+-]?\d+)(?:\.0*)?")


def canonical(marker: str) -> str:
    """`1`, `1.0`, `S  1` and `Stimulus/S  1` all become `1`; `R  1` does not.

    Letter case, and the amount of space around and between words, do not count.
    """
    text = " ".join(marker.replace("\0", " ").casefold().split())
    text = re.sub(r"^response/ ?(?=\d)", "r", text)
    text = re.sub(r"^(stimulus|response|comment)/ ?", "", text)
    number = _NUMBER.fullmatch(text) if len(text) < 40 else None
    return str(int(number[1])) if number else re.sub(r"^r (?=\d+$)", "r", text)


class CodeBook:
    """Finds which of the user's codes a marker is. An exact code wins over a pattern with `*`."""

    def __init__(self, codes: Iterable[str]) -> None:
        self.codes = list(dict.fromkeys(map(canonical, codes)))
        self._exact = set(self.codes)
        self._patterns = {
            code: re.sub(r"[\[?]", r"[\g<0>]", code) for code in self.codes if "*" in code
        }

    def find(self, marker: str) -> str | None:
        text = canonical(marker)
        if text in self._exact:
            return text
        return next(
            (code for code, glob in self._patterns.items() if fnmatchcase(text, glob)), None
        )
