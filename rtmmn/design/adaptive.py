"""Choose each stimulus so that the responses tell the models apart."""

import math
import random
from collections import deque
from collections.abc import Iterable
from itertools import islice
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from rtmmn.design import plans
from rtmmn.design.forecast import expected_cost
from rtmmn.design.history import History
from rtmmn.design.hypotheses import Hypotheses, Target
from rtmmn.design.limits import Limits, Tally
from rtmmn.errors import InputError
from rtmmn.models.catalogue import choose_models

if TYPE_CHECKING:
    from rtmmn.config.settings import Settings

N_ADVISED = 4
TRIALS_PER_PLAN = 25  # that are played before it is made anew
# Rounds of search, each varying the best plan so far. The opening matters most, as the slow
# models differ most while they settle, and nobody is waiting for it.
N_ROUNDS, N_OPENING_ROUNDS = 2, 8
# A later round tries as many plans as keep it to about this many model values, and so to 10 ms.
FEWEST_PLANS, MOST_PLANS, VALUES_PER_ROUND = 6, 16, 100_000
# The experiment may outlast a plan, which is judged as if this much of a typical one followed.
SEQUEL = 0.5
N_USUAL_TRIALS = 1100  # of a plain oddball, from which the models' usual sizes come


class Observation(NamedTuple):
    trial: int
    amplitude: float
    after_trial: int  # how many stimuli had been played when it came


class AdaptiveDesign:
    """An oddball sequence that adapts to the participant's single-trial amplitudes.

    Parameters
    ----------
    models : names of models, families or sets; None for the default bank.
    deviant_rate : the share of deviants, held in every stretch of a few hundred trials.
    min_standards, max_standards : the shortest and longest run of standards before a deviant.
    seed : the same seed and the same `log` give the same sequence.
    target : "family" or "time_constant". One family alone implies the latter.

    Examples
    --------
    >>> design = AdaptiveDesign("mmn27", deviant_rate=0.2, min_standards=2, max_standards=16)
    >>> [design.choose(), design.choose()]
    [0, 0]
    >>> design.observe(1, -3.2)
    """

    def __init__(
        self,
        models: str | Iterable[str] | None = "mmn27",
        deviant_rate: float = 0.2,
        min_standards: int = 2,
        max_standards: int = 16,
        seed: int | None = 0,
        *,
        target: Target = "family",
    ) -> None:
        if not (seed is None or (isinstance(seed, Integral) and int(seed) >= 0)):
            raise InputError(f"The seed is {seed!r}. Give a whole number, 0 or more.")
        self.limits = Limits(deviant_rate, min_standards, max_standards)
        self.seed = random.getrandbits(32) if seed is None else int(seed)
        self.log: list[Observation] = []
        usual = plans.plain(self.limits, Tally(), N_USUAL_TRIALS, random.Random(0))
        oddball = plans.as_sequences([usual], Tally(), N_USUAL_TRIALS)[0]
        self._hypotheses = Hypotheses.of(choose_models(models), target, oddball)
        self._history = History(self._hypotheses.models if self._hypotheses else ())
        self._rng, self._noise = random.Random(self.seed), np.random.default_rng(self.seed)
        self._queue: deque[int] = deque()  # stimuli decided and not yet played
        self._tally = self._tally_ahead = Tally()  # before and after the queue
        self._plan: plans.Plan = ()  # the runs that may follow the queue
        self.prepare()

    @classmethod
    def from_settings(cls, settings: "Settings") -> Self:
        own = settings.design
        limits = own.deviant_rate, own.min_standards, own.max_standards
        return cls(own.models or settings.evidence.models, *limits, own.seed, target=own.target)

    @property
    def sequence(self) -> list[int]:
        """The stimuli so far."""
        return list(self._history.sequence)

    def choose(self) -> int:
        """Commit the next trial: 0 for a standard, 1 for a deviant."""
        stimulus = self._queue[0]
        self.hear(stimulus)
        return stimulus

    def observe(self, trial: int, amplitude: float | None) -> None:
        """Take the amplitude of a trial, counted from 1, in any unit and at any later time.

        NaN or None leaves the trial out. A second amplitude for a trial replaces the first.
        """
        n_played = len(self._history.sequence)
        if not (1 <= trial <= n_played and trial % 1 == 0):
            raise InputError(
                f"There is no trial {trial}. Trials count from 1, and {n_played} have been chosen."
            )
        try:
            value = math.nan if amplitude is None else float(np.asarray(amplitude).item())
        except (TypeError, ValueError):
            raise InputError(
                f"The amplitude of trial {trial} must be one number, such as a window's mean."
            ) from None
        self.prepare()
        self.log.append(Observation(int(trial), value, n_played))
        self._history.observe(int(trial) - 1, value)

    def hear(self, stimulus: int) -> None:
        """Commit what was really played, which may differ from the advice or break the limits."""
        if stimulus not in (0, 1):
            raise InputError(
                f"The stimulus is {stimulus!r}. Use 0 for a standard, 1 for a deviant."
            )
        self.prepare()
        self._history.sequence.append(int(stimulus))
        self._tally = self.limits.after(self._tally, stimulus)
        if self._queue.popleft() != stimulus:
            # Advice is wanted at once, so plain runs fill in. Planning resumes only once they
            # have been followed, and so costs a script that ignores the advice next to nothing.
            self._queue.clear()
            self._tally_ahead = self._tally
            self._follow(plans.plain(self.limits, self._tally, TRIALS_PER_PLAN, self._rng))

    def advice(self) -> list[int]:
        """The next stimuli, committing nothing. They stay the same while they are followed."""
        return list(islice(self._queue, N_ADVISED))

    def outlook(self) -> list[int]:
        """The stimuli now intended. Those beyond the advice may change with the amplitudes."""
        n_planned = sum(self._plan) + len(self._plan) - self._tally_ahead.run
        planned = plans.as_sequences([self._plan], self._tally_ahead, max(n_planned, 0))
        return [*self._queue, *planned[0].tolist()]

    def start_run(self) -> None:
        """Let the models start afresh. The evidence, trial numbers and limits carry on."""
        self._history.start_run()

    def prepare(self) -> None:
        """Plan now what the next `hear` or `observe` would have to. It changes no choice."""
        if len(self._queue) <= N_ADVISED:
            self._follow(self._best_plan())

    def _follow(self, plan: plans.Plan) -> None:
        """Queue the beginning of a plan, and keep the rest for the next search."""
        stimuli = plans.as_sequences([plan], self._tally_ahead, TRIALS_PER_PLAN)[0].tolist()
        for stimulus in stimuli:
            self._tally_ahead = self.limits.after(self._tally_ahead, stimulus)
        self._queue.extend(stimuli)
        self._plan = plan[sum(stimuli) :]

    def _best_plan(self) -> plans.Plan:
        history, tally, best = self._history, self._tally_ahead, self._plan
        if self._hypotheses is None:
            return plans.plain(self.limits, tally, TRIALS_PER_PLAN, self._rng)
        n_decided, totals = len(history.sequence) + len(self._queue), history.totals()
        lengths = plans.checkpoints(self.limits, n_decided)
        n_rounds, n_plans = N_OPENING_ROUNDS, MOST_PLANS
        if n_decided:
            affordable = VALUES_PER_ROUND // (lengths[-1] * len(self._hypotheses.models))
            n_rounds, n_plans = N_ROUNDS, min(max(affordable, FEWEST_PLANS), MOST_PLANS)
        for _ in range(n_rounds):
            options = plans.candidates(self.limits, tally, best, n_plans, lengths[-1], self._rng)
            sequences = plans.as_sequences(options, tally, lengths[-1])
            near, far = history.added_by(list(self._queue), sequences, lengths)
            soon, later = (
                expected_cost(self._hypotheses, totals, totals.expected.plus(added), self._noise)
                for added in (near, far.plus(far.mean(), SEQUEL))
            )
            best = options[int((soon + later).argmin())]
        return best
