"""Choose each stimulus so that the responses tell the models apart."""

import random
from collections import deque
from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING, Self

import numpy as np

from rtmmn.design.limits import Limits, Tally
from rtmmn.errors import InputError
from rtmmn.evidence.families import normalised
from rtmmn.evidence.fit import fit_amplitudes
from rtmmn.models.bank import Bank
from rtmmn.models.base import Stimuli
from rtmmn.models.catalogue import choose_models

if TYPE_CHECKING:
    from rtmmn.config.settings import Settings

ADVICE = 4


class AdaptiveDesign:
    """An oddball sequence that adapts to the participant's single-trial amplitudes."""

    def __init__(
        self,
        models: str | Iterable[str] | None = "mmn27",
        deviant_rate: float = 0.2,
        min_standards: int = 2,
        max_standards: int = 16,
        seed: int = 0,
    ) -> None:
        self.limits = Limits(deviant_rate, min_standards, max_standards)
        self.models = choose_models(models)
        self.sequence: list[int] = []
        self._amplitudes: list[float] = []
        self._rng = random.Random(seed)
        self._bank, self._n_in_bank = Bank.start(self.models), 0
        self._tally = self._tally_ahead = Tally()
        self._queue: deque[int] = deque()

    @classmethod
    def from_settings(cls, settings: "Settings") -> Self:
        own = settings.design
        models = own.models or settings.evidence.models
        return cls(models, own.deviant_rate, own.min_standards, own.max_standards, own.seed)

    def choose(self) -> int:
        """Commit the next trial: 0 for a standard, 1 for a deviant."""
        self.prepare()
        stimulus = self._queue[0]
        self.hear(stimulus)
        return stimulus

    def observe(self, trial: int, amplitude: float) -> None:
        """Take the amplitude of a trial, counted from 1. NaN leaves the trial out."""
        if not 1 <= trial <= len(self.sequence):
            raise InputError(f"There is no trial {trial} yet. Trials count from 1.")
        self._amplitudes[trial - 1] = amplitude

    def hear(self, stimulus: int) -> None:
        """Commit what was really played."""
        self.sequence.append(stimulus)
        self._amplitudes.append(np.nan)
        self._tally = self.limits.after(self._tally, stimulus)
        if not self._queue or self._queue.popleft() != stimulus:
            self._queue.clear()
            self._tally_ahead = self._tally

    def advice(self) -> list[int]:
        """The next stimuli, committing nothing."""
        while len(self._queue) < ADVICE:
            self._enqueue(self.limits.draw_run(self._tally_ahead, self._rng))
        return list(islice(self._queue, ADVICE))

    def prepare(self) -> None:
        """Plan ahead, so that the next `hear` and `advice` need not."""
        while len(self._queue) <= ADVICE:
            self._enqueue(self._best_run())

    def _enqueue(self, length: int) -> None:
        self._queue.extend([0] * (length - self._tally_ahead.run) + [1])
        self._tally_ahead = self.limits.after_run(self._tally_ahead, length)

    def _best_run(self) -> int:
        allowed, seen = self.limits.run_lengths(self._tally_ahead), np.isfinite(self._amplitudes)
        if seen.sum() < 30:
            return self.limits.draw_run(self._tally_ahead, self._rng)
        names = [model.name for model in self.models]
        fit = fit_amplitudes(self._amplitudes, self.sequence, names, include=seen)
        weight, slope = normalised(fit.log_evidence), np.nan_to_num(fit.slope)
        bank = self._bank.hear(Stimuli.of([*self.sequence, *self._queue]))[1]

        def disagreement(length: int) -> float:
            values = bank.hear(Stimuli.of([0] * (length - self._tally_ahead.run) + [1]))[0]
            predicted = np.nan_to_num(values - fit.sums.x_mean[-len(names) :]) * slope
            return float(((predicted - (predicted @ weight)[:, None]) ** 2 @ weight).mean())

        return max(allowed, key=disagreement)
