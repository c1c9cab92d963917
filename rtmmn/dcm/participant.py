"""`dcm fit`: one participant, from the input to a results folder."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rtmmn.arrays import FloatArray
from rtmmn.config.dcm import DcmSettings
from rtmmn.config.load import Config, load_settings
from rtmmn.dcm.averages import Averages
from rtmmn.dcm.fit_results import write_fit
from rtmmn.dcm.head import forward_lead_field, sphere_lead_field
from rtmmn.dcm.inputs import as_sources, read_averages, settings_for
from rtmmn.dcm.inversion import Posterior, Task, check_channel_count, define_task, invert
from rtmmn.dcm.network import Network, load_network
from rtmmn.eeg.positions import template_positions
from rtmmn.errors import InputError, listing
from rtmmn.offline.parallel import Progress
from rtmmn.output.folder import check_unused, new_folder


@dataclass(frozen=True, kw_only=True)
class Result:
    """A participant's fit, with what is usually plotted as plain arrays."""

    posterior: Posterior
    folder: Path | None
    times_s: FloatArray
    observed_uv: FloatArray  # (2, times, modes): standard, deviant
    predicted_uv: FloatArray
    source_names: tuple[str, ...]
    sources: FloatArray  # (2, times, sources)
    family_names: tuple[str, ...]
    family_probability: FloatArray
    model_names: list[str]
    model_probability: FloatArray
    explained_variance: float
    notes: tuple[str, ...]


def with_lead_field(averages: Averages, network: Network, settings: DcmSettings) -> Averages:
    """Keep the channels that the head model can place, and add their lead field."""
    check_channel_count(len(averages.channels), network)
    if averages.lead_field is not None:
        return averages
    if settings.forward:
        subjects_dir = Path(settings.subjects_dir) if settings.subjects_dir else None
        lead_field = forward_lead_field(network, averages.channels, settings.forward, subjects_dir)
        return replace(averages, lead_field=lead_field)
    # The two kinds of position are in different frames, so they are never mixed.
    if np.isfinite(averages.positions_m).mean() < 0.5:
        averages = replace(averages, positions_m=template_positions(averages.channels))
    placed = np.isfinite(averages.positions_m.sum(axis=1))
    if placed.mean() < 0.5:
        raise InputError(
            "DCM needs electrode positions. The data have none, and "
            f"{listing(np.array(averages.channels)[~placed], 5)} are not 10-05 names. "
            "Set a montage, name the channels with eeg.labels, or give dcm.forward."
        )
    averages = averages.of_channels(placed, "for lack of a position")
    check_channel_count(len(averages.channels), network)
    lead_field = sphere_lead_field(network, averages.channels, averages.positions_m)
    return replace(averages, lead_field=lead_field)


def task_for(averages: Averages, network: Network, settings: DcmSettings) -> Task:
    """Data and lead field both get the average reference, which undoes any other."""
    averages = with_lead_field(averages, network, settings)
    assert averages.lead_field is not None
    return define_task(
        averages.data_uv - averages.data_uv.mean(axis=2, keepdims=True),
        averages.times_s,
        averages.lead_field - averages.lead_field.mean(axis=1, keepdims=True),
        network=network,
        neural_mass=settings.neural_mass,
        ascent=settings.ascent,
        noise=settings.noise,
        onset_s=settings.onset_s,
        n_trials=averages.n_trials,
        drift_terms=settings.drift_terms,
        taper=settings.taper,
    )


def fit(
    inputs: Any,
    config: Config = None,
    overrides: Mapping[str, Any] | Iterable[str] = (),
    *,
    out: Path | str | Callable[[], Path] | None = None,
    progress: Progress | None = None,
    **shortcuts: Any,
) -> Result:
    """Fit a network to one participant's standard and deviant responses.

    Parameters
    ----------
    inputs : a results folder; or recordings, epochs or averages, as files or MNE objects.
    config, overrides, shortcuts : as for `rtmmn.load_settings`, such as `standard="1"`.
    out : a new or empty folder, or a function that makes one. Without it nothing is written.
    """
    tell = progress or (lambda done, total: None)
    sources = as_sources(inputs)
    settings = settings_for(sources, load_settings(config, overrides, **shortcuts))
    network, make_folder = load_network(settings.dcm.network), folder_maker(out)
    tell(0, 4)
    (averages,) = read_averages(sources, settings)
    own_forward = bool(settings.dcm.forward) or averages.lead_field is not None
    tell(1, 4)
    averages = with_lead_field(averages, network, settings.dcm)
    tell(2, 4)
    posterior = invert(task_for(averages, network, settings.dcm))
    tell(3, 4)
    if folder := make_folder():
        write_fit(folder, posterior, averages, settings, sources, own_forward=own_forward)
    tell(4, 4)
    comparison = posterior.compare(settings.dcm.model_cost)
    return Result(
        posterior=posterior,
        folder=folder,
        times_s=averages.times_s,
        observed_uv=posterior.observed,
        predicted_uv=posterior.predicted,
        source_names=network.sources,
        sources=posterior.sources,
        family_names=network.families,
        family_probability=comparison.family_probability,
        model_names=network.model_names,
        model_probability=comparison.probability,
        explained_variance=posterior.explained_variance,
        notes=(*averages.notes, *posterior.cautions(comparison)),
    )


def folder_maker(out: Path | str | Callable[[], Path] | None) -> Callable[[], Path | None]:
    """Refuse a used folder now, and make it only once there is something to write."""
    if out is None or callable(out):
        return out or (lambda: None)
    check_unused(Path(out))
    return lambda: new_folder(Path(out), "dcm")
