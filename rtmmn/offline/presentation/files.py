"""The results folder of one participant's fit."""

from pathlib import Path

import h5py
import mne
import numpy as np

from rtmmn.offline.loading.to_mne import as_info, noise_covariance
from rtmmn.offline.presentation.report import write_report
from rtmmn.offline.result import FitResult
from rtmmn.output.folder import FORMAT_VERSION, new_folder, write_summary, write_table


def save(result: FitResult, out: Path | None) -> Path:
    """Write to `out`, or to a new dated folder. The summary marks the numbers as whole."""
    folder = new_folder(out, "fit")
    for name, table in result.tables.items():
        write_table(folder / f"{name}.tsv", table)
    _write_arrays(result, folder / "arrays.h5")
    with mne.use_log_level("error"):
        for name, evokeds in [("averages", result.averages), ("differences", result.differences)]:
            if evokeds:
                mne.write_evokeds(folder / f"{name}-ave.fif", evokeds)
        if covariance := noise_covariance(result.epoched, as_info(result.epoched)):
            covariance.save(folder / "noise-cov.fif")
        if result.epoched.settings.fit.save_epochs:
            result.epochs().save(folder / "trials-epo.fif")
    write_summary(folder, result.summary)
    write_report(result, folder / "report.html")
    return folder


def _write_arrays(result: FitResult, path: Path) -> None:
    trials, epoched = result.single_trials, result.epoched
    amplitudes = np.where(epoched.good[:, None], trials.channels, np.nan)
    amplitudes[epoched.status != "ok"] = np.nan
    named = list(epoched.settings.fit.windows)
    with h5py.File(path, "x") as file:
        file.attrs.update(format_version=FORMAT_VERSION, unit=epoched.layout.unit)
        file["models"] = [model.name for model in result.models]
        file["channels"] = list(epoched.layout.names)
        for name, windows in [("latencies", trials.latencies), ("windows", trials.named)]:
            if windows is trials.named and not named:
                continue
            group = file.create_group(name)
            group["time"] = trials.windows.time[windows].to_numpy()
            group["amplitudes"] = amplitudes[:, windows]
            group["included"] = trials.kept[:, windows]
            arrays = result.channels[:, windows].arrays()
            group["degrees_of_freedom"] = arrays.pop("degrees_of_freedom")[0]
            group["unreliable"] = arrays.pop("unreliable") > 0
            group.update(arrays)
        if named:
            file["windows/names"] = named
