"""How often DCM is confident of a modulation in real averages that hold none. Takes minutes."""

from collections.abc import Iterator
from dataclasses import replace

import mne
import numpy as np

from benchmarks.dcm import DATA
from benchmarks.figure import Figure
from rtmmn import dcm
from rtmmn.config.dcm import DcmSettings
from rtmmn.config.settings import Settings
from rtmmn.dcm.averages import pooled
from rtmmn.dcm.cohort import Workers, fit_participants, group_effects
from rtmmn.dcm.gaussian import Gaussian
from rtmmn.dcm.inputs import read_averages
from rtmmn.dcm.inversion import invert
from rtmmn.dcm.participant import task_for

NETWORK = dcm.load_network("mmn")
DEFAULT, PUBLISHED = DcmSettings(), DcmSettings(ascent="spm", iterate=False)


def vowels(session: int) -> dict:
    files = sorted((DATA / "vowel-mmn").glob(f"sub-*_ses-{session}-ave.fif"))
    return {file.name[:6]: read_averages([file], Settings())[0] for file in files}


def novel_sounds() -> dict:
    """Each "epoch" of these files is one participant's average."""
    sides = {
        name: mne.read_epochs_eeglab(DATA / "novelty-oddball" / f"ad-{code}.set", verbose="error")
        for name, code in [("standard", "sta"), ("deviant", "nov")]
    }
    settings, read = Settings.model_validate({"eeg": {"ignore": "IO1,LO1,LO2"}}), {}
    for i in range(len(sides["standard"])):
        pair = [
            mne.EvokedArray(e.get_data()[i], e.info, e.tmin, name, verbose="error")
            for name, e in sides.items()
        ]
        (read[i],) = read_averages(pair, settings)
    return read


def swapped(averages):
    return replace(averages, data_uv=averages.data_uv[::-1], n_trials=averages.n_trials[::-1])


def half_swapped_mean(cohort: list, rng):
    flips = rng.permutation(len(cohort)) % 2
    parts = [swapped(own) if flip else own for own, flip in zip(cohort, flips, strict=True)]
    return pooled(parts, by_trials=False)


def rate(name: str, ours: list, published: list) -> Figure:
    def words(probabilities: list) -> str:
        confident = np.array(probabilities) > 0.95
        runs = confident.any(axis=1)
        return f"{confident.mean():.1%} of families; any in {runs.sum()} of {len(runs)}"

    met = bool(np.mean(np.array(ours) > 0.95) <= 0.05)
    peer = f"published priors: {words(published)}" if published else ""
    return Figure(f"Above 0.95: {name}", words(ours), peer, "5% of families", met)


def single_fits(name: str, cases: list, default: DcmSettings = DEFAULT) -> Figure:
    published = PUBLISHED.model_copy(update={"neural_mass": default.neural_mass})
    ours, theirs = (
        [invert(task_for(case, NETWORK, settings)).compare().family_probability for case in some]
        for settings, some in [(default, cases), (published, cases[::3])]
    )
    return rate(name, ours, theirs)


def group_fits(name: str, cohort: list, rng, default: DcmSettings = DEFAULT) -> Iterator[Figure]:
    """Each participant's labels are swapped at the toss of a coin."""
    design, workers = np.ones((len(cohort), 1)), Workers(n_jobs=1)

    def fitted(members, settings):
        tasks = [task_for(own, NETWORK, settings) for own in members]
        return tasks[0].mass, *fit_participants(tasks, design, settings, workers)[:2]

    def families(estimates, settings):
        return group_effects(estimates, design, mass, settings)[2][0].family_probability

    def coin_tosses(pairs, settings, count):
        tosses = rng.integers(2, size=(count, len(pairs)))
        return [
            families([p[i] for p, i in zip(pairs, toss, strict=True)], settings) for toss in tosses
        ]

    mass, posteriors, estimates = fitted(cohort, default)
    explained = np.median([posterior.explained_variance for posterior in posteriors])
    real = dict(zip(NETWORK.families, families(estimates, default).round(2).tolist(), strict=True))
    yield Figure(f"{name}, true labels", f"{real}; median explained variance {explained:.0%}")
    # With the default noise, swapping a participant's labels mirrors their effects.
    sign = np.where(mass.is_effect, -1, 1)
    mirrored = [
        e._replace(
            posterior=Gaussian(
                sign * e.posterior.mean, np.outer(sign, sign) * e.posterior.covariance
            )
        )
        for e in estimates
    ]
    ours, theirs = coin_tosses(list(zip(estimates, mirrored, strict=True)), default, 100), []
    if name == "Vowels, session 1":
        both = (fitted(members, PUBLISHED)[2] for members in (cohort, map(swapped, cohort)))
        theirs = coin_tosses(list(zip(*both, strict=True)), PUBLISHED, 100)
    yield rate(f"{name}, group with swapped labels", ours, theirs)


def run() -> Iterator[Figure]:
    if not (DATA / "vowel-mmn").is_dir():
        yield Figure("Real averages", "absent: point RTMMN_DATA at them")
        return
    rng, first, second, novel = np.random.default_rng(5), vowels(1), vowels(2), novel_sounds()
    cohorts = {"Vowels, session 1": first, "Vowels, session 2": second, "Novel sounds": novel}
    cmc = DcmSettings(neural_mass="cmc")
    for name, cohort in cohorts.items():
        yield from group_fits(name, list(cohort.values()), rng)
    yield from group_fits("Vowels, session 1, CMC", list(first.values()), rng, cmc)
    for name, cohort in cohorts.items():
        cases = [half_swapped_mean(list(cohort.values()), rng) for _ in range(18)]
        yield single_fits(f"{name}, grand mean with half the labels swapped", cases)
    # Swapping the labels of one of two sessions cancels the participant's own effect.
    retests = [pooled([first[n], swapped(second[n])], by_trials=True) for n in second if n in first]
    yield single_fits("Vowels, one participant with one session swapped", retests)
    yield single_fits("The same, CMC", retests, cmc)
