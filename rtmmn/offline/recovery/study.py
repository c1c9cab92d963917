"""Model recovery over amplitudes and noise, sample sizes and latencies; and power."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import nctdtr, stdtrit

from rtmmn.arrays import FloatArray
from rtmmn.config.load import Config, as_tables, load_settings
from rtmmn.config.settings import Settings
from rtmmn.errors import InputError, listing
from rtmmn.evidence.sums import inverse
from rtmmn.models.catalogue import choose_models
from rtmmn.offline.group.cohort import Cohort, Overrides
from rtmmn.offline.group.folders import Paths, as_paths
from rtmmn.offline.recovery import designs
from rtmmn.offline.recovery.simulation import (
    Design,
    Recording,
    Responder,
    distances,
    positive_predictive_value,
    selection_rates,
    true_positive_rate,
    without_noise,
)
from rtmmn.offline.tidy import tidy
from rtmmn.output.folder import new_folder, write_summary, write_table

USUAL_PARTICIPANTS, USUAL_AMPLITUDE_UV, USUAL_NOISE_SD_UV = 28, 2.5, 10.0
MOST_MODELS = 30
FEWEST_TRIALS = 10
GENERATED_SEQUENCES = 12  # participants take these in turn, each with noise of their own
DETECTION = "difference"  # the power table's name for finding any response at all


@dataclass(frozen=True)
class Confusions:
    """Confusion matrices (n_cases, true, selected), and a row on each case."""

    cases: pd.DataFrame
    rates: FloatArray


@dataclass(frozen=True, kw_only=True)
class RecoveryResult:
    settings: Settings
    inputs: list[Path]
    models: list[str]
    n_participants: int
    n_trials: int  # included, on average
    amplitude_uv: float  # as expected, for sample sizes and power
    noise_sd_uv: float
    correlations: FloatArray  # between the models' values
    confusions: dict[str, Confusions]  # "grid", "sample_size" and, for folders, "latency"
    power: pd.DataFrame
    needed: pd.DataFrame
    notes: Sequence[str]

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """By their files' names."""
        tables = {"power": self.power, "participants_needed": self.needed}
        for name, found in self.confusions.items():
            identity, uniform = distances(found.rates)
            tables[f"{name}_confusion"] = tidy(
                found.cases, {"true": self.models}, {"selected": self.models}, rate=found.rates
            )
            tables[f"{name}_recovery"] = tidy(
                found.cases,
                {"model": self.models},
                tpr=true_positive_rate(found.rates),
                ppv=positive_predictive_value(found.rates),
                distance_from_identity=identity[:, None],
                distance_from_uniform=uniform[:, None],
            )
        return tables

    def save(self, out: str | PathLike[str] | None = None) -> Path:
        """Write the tables and the report into a new folder, and return it."""
        from rtmmn.offline.recovery.report import recovery_report

        folder = new_folder(None if out is None else Path(out), "recover")
        for name, table in self.tables.items():
            write_table(folder / f"{name}.tsv", table)
        summary = {
            "command": "recover",
            "inputs": [path.resolve() for path in self.inputs],
            "models": self.models,
            "n_participants": self.n_participants,
            "n_trials": self.n_trials,
            "expected_amplitude_uv": self.amplitude_uv,
            "expected_noise_sd_uv": self.noise_sd_uv,
            "notes": self.notes,
            "settings": as_tables(self.settings),
        }
        write_summary(folder, summary)
        recovery_report(self).write(folder / "report.html")
        return folder


def recover(
    inputs: Paths = (),
    *,
    config: Config = None,
    overrides: Overrides = (),
    announce: Callable[[str], object] = lambda step: None,
    **shortcuts: Any,
) -> RecoveryResult:
    """Simulate groups under each model, and count how often each model is selected.

    Parameters
    ----------
    inputs : results folders, or tables with one participant's sequence each. With none, the
        sequences are generated from the settings.
    config, overrides, shortcuts : as for `load_settings`, on top of any stored in the folders.
    announce : is told each step as it begins.
    """
    announce("Reading the sequences")
    paths, cohort = as_paths(inputs), None
    if any(path.is_dir() for path in paths):
        cohort = Cohort.read(paths)
    base = as_tables(cohort.settings) if cohort else None
    settings = load_settings(config, overrides, base=base, **shortcuts)
    if cohort and settings.group != cohort.settings.group:
        cohort = Cohort.read(paths, overrides={"group": settings.group.model_dump()})
    if not (paths or settings.paradigm.has_codes):
        settings = load_settings(settings, standard="1", deviant="2")
    study, wanted = _Study(settings, paths, cohort), settings.recover
    several = len(study.designs) if paths and len(study.designs) > 1 else USUAL_PARTICIPANTS
    n_participants, sizes = wanted.participants or several, list(map(int, wanted.sample_sizes))

    announce("Simulating the grid of amplitudes and noise")
    recordings = study.recordings(study.designs, max(n_participants, *sizes, len(study.designs)))
    grid = tidy({"amplitude": wanted.amplitudes_uv}, {"noise_sd": wanted.noise_sds_uv})
    rates = study.confusion(recordings[:n_participants], grid.amplitude, grid.noise_sd)
    confusions = {
        "grid": Confusions(grid.assign(snr=(grid.amplitude / grid.noise_sd) ** 2), rates[0])
    }

    peak, notes = (USUAL_AMPLITUDE_UV, USUAL_NOISE_SD_UV), [*(cohort.notes if cohort else ())]
    if cohort and wanted.amplitude_is == "difference" and np.isfinite(cohort.response).all():
        announce("Simulating each latency")
        confusions["latency"] = by_latency = study.by_latency(recordings, cohort)
        best = by_latency.cases.loc[by_latency.cases.snr.idxmax()]
        peak = best.amplitude, best.noise_sd
        if wanted.expected_amplitude_uv is None:
            notes.append(
                f"Power assumes the response seen at {best.time * 1000:.0f} ms, the latency of the "
                "highest SNR. Picking a peak flatters a small pilot; recover.expected_amplitude_uv "
                "sets a value of your own."
            )
    amplitude, noise_sd = (
        wanted.expected_amplitude_uv or peak[0],
        wanted.expected_noise_sd_uv or peak[1],
    )

    announce("Simulating sample sizes and power")
    rates = study.confusion(recordings, [amplitude], [noise_sd], sizes)
    confusions["sample_size"] = Confusions(pd.DataFrame({"n_participants": sizes}), rates[:, 0])
    power, needed = study.power(amplitude, noise_sd)
    return RecoveryResult(
        settings=settings,
        inputs=paths,
        models=study.names,
        n_participants=n_participants,
        n_trials=round(np.mean([sum(one.n_trials for one in own) for own in recordings])),
        amplitude_uv=amplitude,
        noise_sd_uv=noise_sd,
        correlations=np.mean([_correlations(own[0]) for own in study.designs], axis=0),
        confusions=confusions,
        power=power,
        needed=needed,
        notes=notes,
    )


def detection_power(n_participants: Any, effect_size: float) -> FloatArray:
    """Of a two-sided one-sample t test at 0.05, for Cohen's d."""
    df, shift = np.asarray(n_participants) - 1, effect_size * np.sqrt(n_participants)
    critical = stdtrit(df, 0.975)
    # Far in a tail SciPy gives NaN where the answer is 0.
    below, above = (np.nan_to_num(nctdtr(df, shift, t)) for t in (-critical, critical))
    return np.where(df > 0, 1 - above + below, np.nan)


class _Study:
    def __init__(self, settings: Settings, paths: list[Path], cohort: Cohort | None) -> None:
        self.settings, self.wanted, self.is_generated = settings, settings.recover, not paths
        self.models = models = choose_models(self.wanted.models or None)
        self.names = [model.name for model in models]
        if not 2 <= len(models) <= MOST_MODELS:
            raise InputError(
                f"Recovery needs from 2 to {MOST_MODELS} models, and recover.models gives "
                f"{len(models)}. Name one for each family, as in --models SSA_10,BLsurp_20."
            )
        self.rng = np.random.default_rng(self.wanted.seed)
        if cohort:
            self.designs = [
                [designs.recorded(r, models) for r in own] for own in cohort.participants
            ]
        elif paths:
            self.designs = [[designs.from_table(path, settings, models)] for path in paths]
        else:
            self.designs = self._generated(None)

    def recordings(self, sequences: list[list[Design]], n: int) -> list[list[Recording]]:
        """Each of n participants' sessions."""
        score, n_realisations = self.settings.evidence.score, self.wanted.realisations
        return [
            [Recording(design, self.models, score, n_realisations, self.rng) for design in own]
            for own in islice(cycle(sequences), n)
        ]

    def confusion(
        self,
        recordings: list[list[Recording]],
        amplitude: Any,
        noise_sd: Any,
        sizes: Sequence[int] = (),
        spread: float = 0,
    ) -> FloatArray:
        """(n_sizes, n_cases, true, selected); the levels are ([n_participants,] n_cases)."""
        k, shape = len(self.models), (len(recordings), np.shape(amplitude)[-1])
        truth, participants = np.tile(np.arange(k), shape[1]), []
        levels = (
            np.broadcast_to(level, shape).repeat(k, axis=1) for level in (amplitude, noise_sd)
        )
        for own, size, sd in zip(recordings, *levels, strict=True):
            gain = 1 + spread * self.rng.standard_normal(own[0].n_realisations if spread else 1)
            participants.append(
                [
                    Responder(
                        recording=one,
                        slope=np.outer(size * self._slope(one)[truth], gain),
                        noise_sd=sd,
                    )
                    for one in own
                ]
            )
        rates = selection_rates(
            participants,
            truth,
            self.names,
            effects=self.wanted.effects,
            n_groups=self.wanted.groups,
            rng=self.rng,
            sizes=sizes,
            prior_count=self.settings.group.prior_count,
        )
        return rates.reshape(-1, shape[1], k, k)

    def by_latency(self, recordings: list[list[Recording]], cohort: Cohort) -> Confusions:
        """With each participant's own amplitude and noise at each latency."""
        some = cohort.compared.any(axis=0)
        observed, error, noise_sd = cohort.response[..., some]
        observed = np.where(cohort.compared[:, some], observed, np.nan)
        amplitude = np.sqrt(without_noise(observed**2, error**2))
        cases = {
            "time": cohort.times_s[some],
            "n_participants": cohort.compared[:, some].sum(axis=0),
            "amplitude": np.nanmean(amplitude, axis=0),
            "noise_sd": noise_sd.mean(axis=0),
            "snr": np.nanmean((amplitude * inverse(noise_sd)) ** 2, axis=0),
        }
        rates = self.confusion(recordings[: len(amplitude)], amplitude, noise_sd)
        return Confusions(pd.DataFrame(cases), rates[0])

    def power(self, amplitude: float, noise_sd: float) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Power for each number of trials and participants, and the participants needed."""
        sizes, spread = np.array(self.wanted.sample_sizes, int), self.wanted.between_participants
        tables, needed = [], []
        for n_trials in map(int, self.wanted.trial_counts):
            sequences = (
                self._generated(n_trials)
                if self.is_generated
                else [[own[0].lasting(n_trials)] for own in self.designs]
            )
            recordings = self.recordings(sequences, sizes[-1])
            rates = self.confusion(recordings, [amplitude], [noise_sd], sizes.tolist(), spread)
            power = dict(zip(self.names, true_positive_rate(rates[:, 0]).T, strict=True))
            fewest = {name: self._first(sizes, values) for name, values in power.items()}
            if self.wanted.amplitude_is == "difference":
                variance = np.mean([_difference_variance(own[0]) for own in sequences])
                d = amplitude / np.sqrt((spread * amplitude) ** 2 + noise_sd**2 * variance)
                power = {DETECTION: detection_power(sizes, d)} | power
                every = np.arange(2, 1001)
                fewest = {DETECTION: self._first(every, detection_power(every, d))} | fewest
            axes = {"n_trials": [n_trials]}, {"to_find": list(power)}, {"n_participants": sizes}
            tables.append(tidy(*axes, power=np.array(list(power.values()))))
            needed.append({"n_trials": n_trials, **fewest})
        return pd.concat(tables, ignore_index=True), pd.DataFrame(needed, dtype=object)

    def _first(self, sizes: Any, power: FloatArray) -> int | None:
        """The size from which on power is enough; a biased comparison may lose it again."""
        enough = np.logical_and.accumulate(power[::-1] >= self.wanted.power)[::-1]
        return int(sizes[enough.argmax()]) if enough.any() else None

    def _generated(self, n_trials: int | None) -> list[list[Design]]:
        # The same seeds at every length, so that a longer design continues the shorter one.
        first = self.wanted.seed * GENERATED_SEQUENCES
        seeds = range(first, first + GENERATED_SEQUENCES)
        return [[designs.generated(self.settings, self.models, seed, n_trials)] for seed in seeds]

    def _slope(self, recording: Recording) -> FloatArray:
        """For each model, the slope that gives an amplitude of 1."""
        if recording.n_trials < FEWEST_TRIALS:
            raise InputError(
                f"A sequence has only {recording.n_trials} scored trials. Give longer sequences, "
                "or raise recover.trial_counts."
            )
        if self.wanted.amplitude_is == "sd":
            return inverse(recording.sd)
        gap = np.diff(recording.class_means, axis=0)[0]
        if (alike := ~(np.abs(gap) >= 0.1 * recording.sd)).any():
            raise InputError(
                f"In this design {listing(np.array(self.names)[alike])} cannot be given a "
                "difference between deviants and standards, having next to none. "
                "Use --set recover.amplitude_is=sd."
            )
        return inverse(gap)


def _difference_variance(design: Design) -> float:
    """Of deviants minus standards, under noise of unit variance."""
    trials = design.trials
    counts = [(role & trials.include).sum() for role in (trials.standard, trials.deviant)]
    return sum(1 / n if n else np.inf for n in counts)


def _correlations(design: Design) -> FloatArray:
    return pd.DataFrame(design.values[design.trials.include]).corr().to_numpy()
