"""How often each winner would be found, and found rightly, in groups like this one."""

from typing import get_args

import numpy as np
import pandas as pd

from rtmmn.arrays import BoolArray, FloatArray, IntArray
from rtmmn.config.group import Effects
from rtmmn.evidence.sums import inverse
from rtmmn.offline.group.cohort import Cohort
from rtmmn.offline.group.comparison import Evidence
from rtmmn.offline.recovery.designs import recorded
from rtmmn.offline.recovery.simulation import (
    Recording,
    Responder,
    positive_predictive_value,
    selection_rates,
    true_positive_rate,
    without_noise,
)
from rtmmn.offline.tidy import tidy

MOST_MEMBERS = 8  # a longer grid of time constants is thinned evenly to this many
LEAST_PPV = 0.5  # below this, a leader is more often an impostor than the truth
REALISATIONS, GROUPS = 40, 200
USUAL_NOISE_UV = 10.0  # where a folder does not say; only the published score depends on it


class Reliability:
    """Simulates the cohort's own sequences, with each family in turn as the truth."""

    def __init__(self, cohort: Cohort) -> None:
        self._cohort, self._rows = cohort, _thinned(cohort.family_of)
        self._rng = np.random.default_rng(cohort.settings.group.seed)
        models, score = [cohort.models[row] for row in self._rows], cohort.settings.evidence.score
        self._recordings = [
            [
                Recording(recorded(one, models), models, score, REALISATIONS, self._rng)
                for one in own
            ]
            for own in cohort.participants
        ]
        typical = pd.DataFrame(cohort.response[2]).median(axis=1)
        self._noise_sd = typical.where(typical > 0, USUAL_NOISE_UV).to_numpy()

    def rates(self, evidence: Evidence) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Columns to set beside the winners, and the confusion matrices behind them."""
        names, winner = np.array(evidence.families), evidence.winner
        responds = np.array([evidence.models[row].family != "null" for row in evidence.best_model])
        confusion = np.full((len(winner), len(names), len(names)), np.nan)
        for effects in get_args(Effects):
            at = np.flatnonzero(responds & (evidence.uses_fixed == (effects == "fixed")))
            if len(at):
                confusion[at] = self._confusion(evidence, at, effects)
        points = np.arange(len(winner))
        mistaken = np.where(np.eye(len(names))[winner], 0, confusion[points, :, winner])
        beside = {
            "tpr": true_positive_rate(confusion)[points, winner],
            "ppv": positive_predictive_value(confusion)[points, winner],
            "confused_with": [
                names[row.argmax()] if row.max() >= 0.05 else None for row in mistaken
            ],
        }
        axes = evidence.points[responds], {"true": names}, {"selected": names}
        return pd.DataFrame(beside, evidence.points.index), tidy(*axes, rate=confusion[responds])

    def _confusion(self, evidence: Evidence, responding: IntArray, effects: Effects) -> FloatArray:
        names, family_of = np.array(evidence.families), np.array(evidence.family_of)[self._rows]
        # Each family's best member makes its data: (n_points, n_families).
        summed = evidence.summed[self._rows][:, responding].T
        truth = np.where(family_of == names[:, None], summed[:, None], -np.inf).argmax(axis=2)
        points, winner = np.arange(len(responding)), evidence.winner[responding]
        leader = truth[points, winner]
        observed = evidence.log_bayes_factor[self._rows[leader], :, responding].T
        strength = self._strength(leader, observed, evidence.compared[:, responding])
        participants = [
            [
                _responder(one, truth.ravel(), own_strength.repeat(len(names)), noise_sd)
                for one in own
            ]
            for own, own_strength, noise_sd in zip(
                self._recordings, strength, self._noise_sd, strict=True
            )
        ]
        return selection_rates(
            participants,
            truth.ravel(),
            family_of.tolist(),
            effects=effects,
            n_groups=GROUPS,
            rng=self._rng,
            prior_count=evidence.settings.prior_count,
        ).reshape(len(points), len(names), len(names))

    def _strength(self, leader: IntArray, observed: FloatArray, compared: BoolArray) -> FloatArray:
        """(n_participants, n_points): the explained variance ÷ noise variance of one trial.

        It is the strength at which the leading model, if true, would on average get the evidence
        that it got. That holds for every score, and for windows as for single latencies.
        """
        models, which = np.unique(leader, return_inverse=True)
        grid = np.append(0, np.geomspace(1e-3, 100, 16))
        truth, n_trials = models.repeat(len(grid)), np.zeros((len(observed), 1))
        found = np.empty(observed.shape)
        for row, (own, noise_sd) in enumerate(zip(self._recordings, self._noise_sd, strict=True)):
            simulated = sum(
                _responder(one, truth, np.tile(grid, len(models)), noise_sd).evidence(
                    truth, slice(None)
                )[truth, np.arange(len(truth))]
                for one in own
            )
            curves = np.mean(simulated, axis=1).reshape(len(models), len(grid))
            n_trials[row] = sum(one.n_trials for one in own)
            for number, curve in enumerate(curves):
                value = observed[row, which == number]
                # Evidence below the null's mean gives a negative estimate, to offset those above.
                below = np.minimum(value - curve[0], 0) * inverse(np.diff(curve[:2])) * grid[1]
                found[row, which == number] = np.interp(value, curve, grid) + below
        return without_noise(np.where(compared, found * n_trials, np.nan), 0) / n_trials


def _responder(
    recording: Recording, truth: IntArray, strength: FloatArray, noise_sd: float
) -> Responder:
    slope = noise_sd * np.sqrt(
        strength * recording.n_trials * inverse(recording.information)[truth]
    )
    return Responder(
        recording=recording, slope=slope[:, None], noise_sd=np.full(len(truth), noise_sd)
    )


def _thinned(family_of: list[str]) -> IntArray:
    kept = []
    for family in dict.fromkeys(family_of):
        rows = np.flatnonzero(np.array(family_of) == family)
        places = np.linspace(0, len(rows) - 1, min(len(rows), MOST_MEMBERS))
        kept += rows[places.round().astype(int)].tolist()
    return np.array(kept)
