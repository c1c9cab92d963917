"""DCM's default search against SPM: CPU time, and the free energy reached."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.figure import Figure
from rtmmn import dcm
from rtmmn.config.load import load_settings
from rtmmn.dcm import simulate
from rtmmn.dcm.inputs import read_averages
from rtmmn.dcm.inversion import invert
from rtmmn.dcm.masses import neural_mass_on
from rtmmn.dcm.participant import task_for

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("RTMMN_DATA", ROOT.parent / "shared" / "data"))


def cpu_s(job):
    start = time.process_time()
    result = job()
    return time.process_time() - start, result


def task_from(sources, **dcm_settings):
    settings = load_settings(overrides={f"dcm.{k}": v for k, v in dcm_settings.items()})
    (averages,) = read_averages(sources, settings)
    return task_for(averages, dcm.load_network(settings.dcm.network), settings.dcm)


def reference_fit(kind: str) -> Iterator[Figure]:
    spm = np.load(ROOT / "tests" / "reference" / f"dcm_inversion_{kind}.npz")
    arrays = spm["data_raw"], spm["times_ms"] / 1000, spm["gain_raw"], "mmn", kind
    own_ascent = dcm.fit_arrays(*arrays, ascent="spm")  # compiles, too
    seconds, fit = min(
        (cpu_s(lambda: dcm.fit_arrays(*arrays)) for _ in range(3)), key=lambda r: r[0]
    )
    ratio = spm["cpu_seconds"] / seconds
    yield Figure(
        f"{kind.upper()} reference fit, CPU time",
        f"{seconds:.2f} s ({ratio:.0f}×)",
        f"SPM12 under Octave: {spm['cpu_seconds']:.0f} s, recorded in a separate run",
        "500×",
        bool(ratio >= 500),
    )
    gain, wanted = fit.free_energy - own_ascent.free_energy, 25 if kind == "erp" else 0
    yield Figure(
        f"{kind.upper()} reference fit, free energy",
        f"{fit.free_energy:.1f} ({gain:+.1f})",
        f"SPM's ascent: {own_ascent.free_energy:.1f}",
        f"+{wanted}",
        gain >= wanted,
    )


def against_spm_ascent(name: str, kind: str, cases: list) -> Figure:
    gains, seconds = [], []
    for sources in cases:
        tasks = [
            task_from(sources, neural_mass=kind, noise="published", ascent=a)
            for a in ("search", "spm")
        ]
        own_s, ours = cpu_s(lambda task=tasks[0]: invert(task))
        gains.append(ours.free_energy - invert(tasks[1]).free_energy)
        seconds.append(own_s)
    return Figure(
        f"{kind.upper()}, {len(cases)} {name}: free energy above SPM's ascent",
        f"median {np.median(gains):+.0f}, least {min(gains):+.1f}; {np.median(seconds):.1f} s",
        "0",
        "never below",
        bool(min(gains) >= 0),
    )


def run() -> Iterator[Figure]:
    network, rng = dcm.load_network("mmn"), np.random.default_rng(11)
    for kind in "erp", "cmc":
        yield from reference_fit(kind)
    for kind in "erp", "cmc":
        mass, cases = neural_mass_on(network, kind), []
        for n_trials in 40000, 20000, 10000, 4000, 2000, 200:
            effects = dict(zip(network.families, rng.normal(0, 0.25, 4), strict=True))
            responses = simulate.evoked_responses(mass, effects, rng)
            cases.append(simulate.noisy_averages(responses, (n_trials, n_trials), rng))
        yield against_spm_ascent("simulations", kind, cases)
        if files := sorted((DATA / "vowel-mmn").glob("*ses-1-ave.fif"))[::4]:
            yield against_spm_ascent("real averages", kind, [[file] for file in files])
