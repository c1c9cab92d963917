"""The error that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A problem with a file, stream or setting. Its text names the cause and the remedy."""


def listing(names: Iterable[object], most: int = 12) -> str:
    """Join names for a message, cutting a long list short."""
    shown = [repr(str(name)[:60]) for name in names]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest if shown else "none"


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Suggest the closest known name, or else list them."""
    by_folded = {option.casefold(): option for option in known}
    wanted = name.casefold()
    # Swapped letters are the commonest slip in short names, and difflib ranks them low.
    close = [option for option in by_folded if sorted(option) == sorted(wanted)]
    close = close or get_close_matches(wanted, by_folded, n=1)
    if close:
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"Choose from {listing(by_folded.values())}."
