"""A paradigm made brisk enough to watch, and a participant for it."""

import math
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from rtmmn.config.load import load_settings
from rtmmn.config.settings import Settings
from rtmmn.config.signal import EegSettings, MarkerSettings
from rtmmn.design.sequences import adaptive_markers, generate
from rtmmn.errors import InputError
from rtmmn.present.children import Child
from rtmmn.sources.simulated_head import CAPS, cap
from rtmmn.sources.simulator import Traits

EFFECT = 5.0  # an unusually clear participant, so that nobody waits long for a verdict
N_TRIALS = 600
TRIALS_PER_BLOCK = 40
INTERVAL_S = 0.5  # any shorter, and the late response would reach into the next baseline
# An adaptive run asks about one number per trial, and this window holds the late response alone.
ADAPTIVE = {
    "evidence.models": "mmn27",
    "evidence.amplitude_window_s": (0.26, 0.34),
    "stop.family": True,
    "stop.max_trials": 480,
}


def demo_settings(settings: Settings, overrides: Iterable[str], *, adaptive: bool) -> Settings:
    """Quicken a paradigm, then apply the user's `--set` again, then name the streams."""
    order = tuple(dict.fromkeys(settings.present.order or settings.paradigm.blocks))
    brisk: dict[str, Any] = {
        "trials": N_TRIALS,
        "interval_s": INTERVAL_S,
        "jitter_s": 0.0,
        "opening_standards": 4,
        "pause_s": 0.5,
        "order": order and (order * N_TRIALS)[: max(len(order), N_TRIALS // TRIALS_PER_BLOCK)],
        "shuffle_blocks": False,
    }
    changes = {"present": brisk, **(ADAPTIVE if adaptive else {})}
    settings = load_settings(load_settings(settings, changes), overrides)

    # What a lab's settings say about its amplifier and markers does not hold for these streams.
    tag, eeg = secrets.token_hex(4), settings.eeg
    markers = f"rtmmn-demo-markers-{tag}"
    settings = settings.model_copy(
        update={
            "eeg": EegSettings(
                stream=f"rtmmn-demo-eeg-{tag}", reference=eeg.reference, bad=eeg.bad
            ),
            "markers": MarkerSettings(stream=markers),
            "present": settings.present.model_copy(update={"stream": markers}),
        }
    )
    # Refuse here what the presenter would refuse in its own process.
    generate(settings)
    if adaptive:
        adaptive_markers(settings)
    return settings


def demo_traits(settings: Settings, effect: float) -> Traits:
    """The usual cap, and any other channel that the settings name."""
    if not math.isfinite(effect):
        raise InputError(f"The effect is {effect}. Give a number, such as 1.")
    named = (*settings.epochs.roi, *settings.eeg.reference, *settings.eeg.bad)
    taken = {name.casefold() for name in (*CAPS[32], "none", "average")}
    more = {name.casefold(): name for name in named if name.casefold() not in taken}
    channels = CAPS[32] + cap(list(more.values())) if more else 32
    traits = Traits(channels=channels, effect=effect, seed=settings.present.seed or 0)
    if settings.present.rule == "markov":  # three of its conditions have no rare sound
        return replace(traits, late_model="TP_6")
    if settings.paradigm.roving or settings.paradigm.blocks:
        # The usual models would hardly settle within a train, or one of these short blocks.
        return replace(traits, early_model="SSA_3", late_model="BLsurp_5")
    return traits


class Stage:
    """The presenter and the participant, while they run."""

    def __init__(self, presenter: Child, participant: Child) -> None:
        self._presenter, self._participant = presenter, participant
        self._started = False

    def wait_until_ready(self) -> None:
        self._presenter.wait_until_ready()
        self._participant.wait_until_ready(self._presenter)

    def finished(self) -> bool:
        """For the running monitor to poll. Its first call starts the sequence."""
        if not self._started:
            self._started = True
            self._presenter.start()
        return self._presenter.done or self._participant.done

    def check(self) -> None:
        self._presenter.check()
        self._participant.check()


@contextmanager
def staged(settings: Settings, traits: Traits, *, adaptive: bool) -> Iterator[Stage]:
    with (
        Child.presenter(settings, adaptive=adaptive) as presenter,
        Child.participant(settings, traits) as participant,
    ):
        yield Stage(presenter, participant)
