"""The model-free analyses of Maheu et al. (2019): global rarity, and the tree of local patterns.

A pattern is read from left to right and ends with the stimulus that evoked the response. It is
spelled twice: with A for a deviant and B for a standard, and with X for its first sound and Y
for the other, which pools the two.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rtmmn.arrays import BoolArray, FloatArray
from rtmmn.models.base import Model
from rtmmn.offline.analyses.measures import Comparison, amplitude_window_s
from rtmmn.offline.loading.epoched import Epoched

LONGEST = 4
EVERY_TRIAL = "all"  # the one condition of a paradigm with no named blocks
BIASED_SD = 3  # a share this many binomial SDs from one half is no accident
# Each fold's noise is in the other's filter, so the two results may err together. This factor
# on a standard error allows for the worst case.
SHARED_FOLDS = np.sqrt(2)


def pooled(pattern: str) -> str:
    return "".join("X" if letter == pattern[0] else "Y" for letter in pattern)


def tree_window_s(epoched: Epoched) -> tuple[float, float]:
    return epoched.settings.fit.tree_window_s or amplitude_window_s(epoched)


class Patterns:
    def __init__(self, epoched: Epoched) -> None:
        self._epoched, trials = epoched, epoched.trials
        self.conditions = epoched.conditions or {EVERY_TRIAL: np.ones(len(trials.block), bool)}
        item = np.array([stimulus.item for stimulus in epoched.stimuli])
        follows, changed = trials.position > 0, item != np.roll(item, 1)
        self._kinds = {
            "items": {"standard": trials.standard, "deviant": trials.deviant},
            "alternations": {"repetition": follows & ~changed, "alternation": follows & changed},
        }
        # Flagged stimuli count as history. It ends at a block's start and at context.
        letters = "".join(np.where(trials.deviant, "A", np.where(trials.standard, "B", " ")))
        self._history = [
            letters[trial - min(position, LONGEST - 1) : trial + 1].rpartition(" ")[2]
            for trial, position in enumerate(trials.position.tolist())
        ]

    def comparisons(self) -> list[Comparison]:
        """Their direction is fixed, so that a name means the same in every participant."""
        found, include = [], self._epoched.trials.include
        for condition, among in self.conditions.items():
            for kind, sides in self._kinds.items():
                if self._epoched.conditions or kind != "items":  # that one is a contrast already
                    name = " − ".join(reversed(sides))
                    name = f"{condition}: {name}" if self._epoched.conditions else name
                    found.append(Comparison(name, *(s & among & include for s in sides.values())))
        return [comparison for comparison in found if min(comparison.counts) > 1]

    def tables(self, models: Sequence[Model], values: FloatArray) -> dict[str, pd.DataFrame]:
        epoched, names = self._epoched, [model.name for model in models]
        weights = epoched.within(tree_window_s(epoched), "fit.tree_window_s")
        maps = (weights @ epoched.samples).astype(float)
        trees, effects, filters = [], [], []
        for condition, among in self.conditions.items():
            amplitude, topography = self._filtered(maps, among)
            effects += [{"condition": condition, **row} for row in self._rarity(amplitude, among)]
            if np.isfinite(amplitude).any():
                trees.append(self._tree(amplitude, names, values).assign(condition=condition))
                filters.append(
                    pd.DataFrame(
                        {
                            "condition": condition,
                            "channel": epoched.layout.names,
                            "weight": topography,
                        }
                    )
                )
        tables = {"rarity": pd.DataFrame(effects)}
        if trees:
            tree = pd.concat(trees, ignore_index=True)
            tables["patterns"] = tree[["condition", *tree.columns[:-1]]]
            tables["pattern_filters"] = pd.concat(filters, ignore_index=True)
            tables["pattern_fits"] = _fits(tree, models)
        return tables

    def _rare(self, kind: str, among: BoolArray) -> tuple[str | None, float]:
        """Which of the two is rare among all that was played, if either; the second's share."""
        sides = self._kinds[kind]
        first, second = (int((side & among).sum()) for side in sides.values())
        biased = abs(second - first) > BIASED_SD * np.sqrt(first + second)
        return list(sides)[second < first] if biased else None, second / max(first + second, 1)

    def _filtered(self, maps: FloatArray, among: BoolArray) -> tuple[FloatArray, FloatArray]:
        """Each trial through the topography of violated minus continued streaks in the other fold.

        The filter has unit RMS, so a trial that equals it k times over has the amplitude k.
        """
        epoched = self._epoched
        alternates = self._rare("alternations", among)[0] == "repetition"
        streaks = np.array([pooled(history) for history in self._history])
        continued, violated = ("XYXY", "XYXX") if alternates else ("XXXX", "XXXY")
        include, good = among & epoched.trials.include, epoched.good & epoched.layout.scalp
        fold = epoched.trials.position // epoched.settings.fit.fold_trials % 2 == 1

        def mean(rows: BoolArray) -> FloatArray:
            counts = good[rows].sum(axis=0)
            return maps[rows].sum(axis=0) / np.where(counts, counts, np.nan)

        amplitude, topography = np.full(len(maps), np.nan), np.zeros(maps.shape[1])
        for trained, tested in [
            (include & fold, include & ~fold),
            (include & ~fold, include & fold),
        ]:
            weights = mean(trained & (streaks == violated)) - mean(trained & (streaks == continued))
            if not (np.nan_to_num(weights).any() and tested.any()):
                return np.full(len(maps), np.nan), topography
            weights = np.nan_to_num(weights / np.sqrt(np.nanmean(weights**2)))
            centred = np.nan_to_num(maps[tested] - mean(tested)) * good[tested]
            norms = good[tested] @ weights**2
            amplitude[tested] = centred @ weights / np.where(norms > 0, norms, np.nan)
            topography += weights / 2
        return amplitude, topography

    def _rarity(self, amplitude: FloatArray, among: BoolArray) -> list[dict[str, object]]:
        rows = []
        for kind, sides in self._kinds.items():
            rare, share = self._rare(kind, among)
            frequent, other = sorted(sides, key=lambda name: name == rare)
            known = np.isfinite(amplitude)
            both = Comparison(kind, sides[frequent] & known, sides[other] & known)
            found = both.of(np.nan_to_num(amplitude)[:, None])
            rows.append(
                {
                    "statistic": kind,
                    "share": share,
                    "rare": rare,
                    "comparison": f"{other} − {frequent}",
                    "difference": found.mean[0],
                    "standard_error": SHARED_FOLDS * found.standard_error[0],
                }
            )
        return rows

    def _tree(self, amplitude: FloatArray, names: list[str], values: FloatArray) -> pd.DataFrame:
        """Each pattern's mean amplitude and mean model values, less those of the condition."""
        known = np.flatnonzero(np.isfinite(amplitude))
        members: dict[str, list[int]] = {}
        for row, trial in enumerate(known):
            history = self._history[trial]
            for length in range(1, len(history) + 1):
                for pattern in (history[-length:], pooled(history[-length:])):
                    members.setdefault(pattern, []).append(row)
        patterns = sorted(members, key=lambda p: (p[0] == "X", len(p), p))
        own, centred = amplitude[known], values[known] - values[known].mean(axis=0)
        observed = {
            "pattern": patterns,
            "length": list(map(len, patterns)),
            "n_trials": [len(members[p]) for p in patterns],
            "amplitude": [own[members[p]].mean() for p in patterns],
            "standard_error": [SHARED_FOLDS * pd.Series(own[members[p]]).sem() for p in patterns],
        }
        predicted = np.array([centred[members[p]].mean(axis=0) for p in patterns])
        return pd.concat([pd.DataFrame(observed), pd.DataFrame(predicted, columns=names)], axis=1)


def _fits(tree: pd.DataFrame, models: Sequence[Model]) -> pd.DataFrame:
    """Each model's correlation with the longest A and B patterns, weighted by their trials."""
    leaves = tree[(tree.length == LONGEST) & ~tree.pattern.str.startswith("X")]
    names = [model.name for model in models]
    weights, columns = leaves.n_trials.to_numpy(float), leaves[["amplitude", *names]].to_numpy()
    centred = columns - weights @ columns / weights.sum()
    norms = np.sqrt(weights @ centred**2)
    unit = centred / np.where(norms > 1e-9, norms, np.nan)
    families = [model.family for model in models]
    return pd.DataFrame(
        {"model": names, "family": families, "r": weights * unit[:, 0] @ unit[:, 1:]}
    )
