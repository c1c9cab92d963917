"""Results folders of simulated participants, with only what every writer of one must provide."""

import numpy as np

import rtmmn
from rtmmn.config.load import as_tables
from rtmmn.output.folder import write_summary, write_table
from rtmmn.output.results import evidence_table

TIMES_S = (0.105, 0.115, 0.125)
MODELS = ("null", "DD", "SSA_3", "SSA_10", "SSA_50", "BLmadj_5", "BLmadj_20", "BLmadj_50")


def oddball(rng, n_trials):
    runs = rng.integers(2, 8, n_trials)
    return np.concatenate([[0] * run + [1] for run in runs])[:n_trials]


def write_participant(
    folder,
    seed,
    truth=("null", "SSA_10", "BLmadj_20"),
    amplitude=-3.0,
    *,
    noise_sd=2.0,
    n_trials=300,
    times_s=TIMES_S,
    models=MODELS,
    overrides=None,
    **summary,
):
    """At each latency the model in `truth` makes deviants differ from standards by `amplitude`."""
    rng, settings = np.random.default_rng(seed), rtmmn.load_settings(overrides=overrides or {})
    sequence = oddball(rng, n_trials)
    deviant = sequence == 1
    signal = rtmmn.predict(sequence, truth)[list(truth)].to_numpy()
    gap = signal[deviant].mean(axis=0) - signal[~deviant].mean(axis=0)
    data = amplitude * signal / np.where(gap, gap, 1) + rng.normal(0, noise_sd, signal.shape)
    fit = rtmmn.fit_amplitudes(data, sequence, models, settings.evidence.score)

    folder.mkdir(parents=True)
    merge = settings.evidence.merge_controls
    write_table(folder / "evidence.tsv", evidence_table(fit, times_s, merge_controls=merge))
    sides = data[~deviant], data[deviant]
    erp = {
        "contrast": ["2"] * len(times_s),
        "time": times_s,
        "standard": sides[0].mean(axis=0),
        "deviant": sides[1].mean(axis=0),
        "difference": sides[1].mean(axis=0) - sides[0].mean(axis=0),
        "standard_error": np.sqrt(sum(side.var(axis=0, ddof=1) / len(side) for side in sides)),
    }
    write_table(folder / "erp.tsv", erp)
    trials = {"condition": np.where(deviant, "deviant", "standard"), "status": ["ok"] * n_trials}
    write_table(folder / "trials.tsv", trials | dict(rtmmn.predict(sequence, models)))
    write_summary(folder, {"n_trials": n_trials, "settings": as_tables(settings), **summary})
    return fit


def write_cohort(folder, n, *arguments, **options):
    return [write_participant(folder / f"p{i:02}", i, *arguments, **options) for i in range(n)]
