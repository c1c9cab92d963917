"""Watching the markers and the clocks for what would otherwise go wrong in silence."""

import math
from collections import Counter
from collections.abc import Iterator

from rtmmn.eeg.paradigm import Paradigm, Stimulus
from rtmmn.errors import InputError, listing
from rtmmn.log import Notice

MOST_CODES = 1000  # distinct ones that are counted
MOST_STIMULI_PER_S = 100
QUIET_S = 4.0  # of EEG without a usable marker before a warning
OTHER_CLOCK_S = 60.0
DRIFT_S, DRIFT_STRETCH_S = 0.05, 10.0


class MarkerWatch:
    """Counts the markers of a run, and says when none, or none of the right ones, arrive."""

    def __init__(self, paradigm: Paradigm) -> None:
        self._paradigm = paradigm
        self.seen: Counter[str] = Counter()
        self.roles: Counter[str] = Counter()
        self.n_unrelated = 0
        self._state, self._codes_checked = "waiting", False
        self._unmatched_since_s = math.inf
        self._checked_s = -math.inf  # the time of a recent stimulus

    def count(self, text: str, stimulus: Stimulus | None, *, known: bool) -> None:
        if text[:80] in self.seen or len(self.seen) < MOST_CODES:
            self.seen[text[:80]] += 1
        self.n_unrelated += not known
        if stimulus is None:
            return
        self.roles[stimulus.role] += 1
        if self.roles.total() % (10 * MOST_STIMULI_PER_S) == 1:
            if abs(stimulus.stamp_s - self._checked_s) < 10:
                raise InputError(
                    f"Over {MOST_STIMULI_PER_S} stimuli a second arrive, which is beyond the "
                    "limit. If the stream repeats its code in every sample, send each code once."
                )
            self._checked_s = stimulus.stamp_s

    def check(self, eeg_s: float) -> Iterator[Notice]:
        """Call this as the EEG advances."""
        if self.seen and not self.roles:
            self._unmatched_since_s = min(self._unmatched_since_s, eeg_s)
        if self.roles:
            state = "one role" if self.roles.total() >= 50 and self.missing_role() else "fine"
        elif self.seen:
            state = "none match" if eeg_s - self._unmatched_since_s > 2 else self._state
        else:
            state = "none" if eeg_s > QUIET_S else self._state
        if state != self._state and (state, self._state) != ("fine", "waiting"):
            fine = Notice("info", "markers", "Stimulus markers are arriving.")
            yield fine if state == "fine" else Notice("warning", "markers", self.complaint())
        self._state = state
        if self.roles.total() >= 100 and not self._codes_checked:
            self._codes_checked = True
            yield from self.unheard_codes()

    def unheard_codes(self) -> Iterator[Notice]:
        """One mistyped code among several would drop its stimuli from the models' sequence."""
        paradigm = self._paradigm
        unheard = [code for code in paradigm.codes if code not in paradigm.heard_codes]
        unrelated = [text for text, _ in self.seen.most_common() if not paradigm.knows(text)]
        if unheard and unrelated and not self.missing_role():
            text = f"No marker has matched {listing(unheard)}. Unmatched: {listing(unrelated)}."
            yield Notice("warning", "codes", text)

    def missing_role(self) -> str | None:
        return next((role for role in ("standard", "deviant") if not self.roles[role]), None)

    def complaint(self) -> str:
        if not self.seen:
            return "No markers have arrived."
        which = f"a {self.missing_role()}'s code" if self.roles else "the codes"
        return (
            f"No marker matches {which}. Wanted: {listing(self._paradigm.codes)}. Seen: "
            f"{listing([text for text, _ in self.seen.most_common()], 20)}. "
            "Correct --standard and --deviant."
        )


def other_clock(marker_s: float, eeg_s: float) -> str:
    """Explain a marker whose time is far from the EEG's."""
    ratio = marker_s / eeg_s if eeg_s else 0
    if 900 < ratio < 1100:
        return "The markers' clock counts milliseconds. Have the sender stamp them in seconds."
    return (
        f"The markers and the EEG are on different clocks: the markers are stamped about "
        f"{abs(marker_s - eeg_s):,.0f} s {'later' if marker_s > eeg_s else 'earlier'}. Have both "
        "senders use the LSL clock, or give the exact difference as eeg.time_offset_s or "
        "markers.time_offset_s."
    )


class DriftWatch:
    """Compares the EEG's stamps with when it arrives. The least delay is the telling one."""

    def __init__(self) -> None:
        self._first: tuple[float, float] | None = None  # a time, and the delay then
        self._since_s, self._least_s = math.nan, math.inf
        self._threshold_s = DRIFT_S

    def check(self, now_s: float, newest_stamp_s: float) -> Iterator[Notice]:
        if math.isnan(self._since_s):
            self._since_s = now_s
        self._least_s = min(self._least_s, now_s - newest_stamp_s)
        if now_s - self._since_s < DRIFT_STRETCH_S:
            return
        delay_s, self._since_s, self._least_s = self._least_s, now_s, math.inf
        self._first = self._first or (now_s, delay_s)
        drift_s = delay_s - self._first[1]
        if abs(drift_s) > self._threshold_s:
            self._threshold_s = 2 * abs(drift_s)
            ppm = 1e6 * drift_s / (now_s - self._first[0])
            yield Notice(
                "warning",
                "drift",
                f"The EEG's stamps drift from its arrival times: {1e3 * drift_s:+.0f} ms so far "
                f"({ppm:+.0f} ppm). If the sender counts samples instead of reading the clock, "
                "markers are misplaced by that much.",
            )
