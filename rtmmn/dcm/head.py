"""Lead fields: the scalp pattern of a unit dipole at each source, along each axis."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import mne
import numpy as np

from rtmmn.arrays import FloatArray
from rtmmn.dcm.network import Network
from rtmmn.eeg.positions import TEMPLATE, template_positions
from rtmmn.errors import InputError, listing

_BRAIN = 0.88  # of the scalp's radius; MNE's innermost shell ends at 0.9
_FARTHEST_M = 0.015  # between a source and the forward model's nearest point


def _fit_sphere(points: FloatArray) -> tuple[FloatArray, float]:
    solution = np.linalg.lstsq(np.c_[2 * points, np.ones(len(points))], (points**2).sum(axis=1))[0]
    return solution[:3], float(np.sqrt(solution[3] + solution[:3] @ solution[:3]))


@cache
def _template_head() -> tuple[Any, Any]:
    """The sphere through the template's electrodes, and the map from MNI to its head frame."""
    montage = mne.channels.make_standard_montage(TEMPLATE)
    electrodes = template_positions(montage.ch_names)
    centre, radius = _fit_sphere(electrodes[electrodes[:, 2] > 0])  # not the neck or cheeks
    sphere = mne.make_sphere_model(centre, radius, verbose="error")
    # The template is the Colin27 head, whose native frame is MNI space.
    return sphere, mne.channels.compute_native_head_t(montage)


def _directions(names: Sequence[str], positions_m: FloatArray, centre: FloatArray) -> FloatArray:
    """Unit vectors from the template's centre, whatever the size of the measured head."""
    template = template_positions(names)
    known = np.isfinite(template).all(axis=1)
    if known.mean() >= 0.8:  # not a cap whose own A1, C3 or F4 only look like 10-05 names
        # Landmarks and axes differ between montages; the electrodes' names settle both.
        own, wanted = (at[known] - at[known].mean(axis=0) for at in (positions_m, template))
        left, stretch, right = np.linalg.svd(own.T @ wanted)
        offsets = (positions_m - positions_m[known].mean(axis=0)) @ left @ right
        offsets = offsets * stretch.sum() / np.sum(own**2) + template[known].mean(axis=0) - centre
    else:
        offsets = positions_m - _fit_sphere(positions_m)[0]
    return offsets / np.linalg.norm(offsets, axis=1, keepdims=True)


def sphere_lead_field(
    network: Network, names: Sequence[str], positions_m: FloatArray
) -> FloatArray:
    """(sources, channels, 3) in a four-shell sphere, against a reference at infinity."""
    spread = np.linalg.svd(positions_m - positions_m.mean(axis=0), compute_uv=False)
    if not spread[2] > 0.05 * spread[0]:
        raise InputError(
            "The electrode positions lie in one plane, like a 2-D layout. Set a 3-D montage."
        )
    sphere, mni_to_head = _template_head()
    centre, radius = sphere["r0"], sphere.radius
    offsets = mne.transforms.apply_trans(mni_to_head, network.mni_mm / 1000) - centre
    eccentricity = np.linalg.norm(offsets, axis=1, keepdims=True) / radius
    if eccentricity.max() > 1:
        outside = np.array(network.sources)[eccentricity[:, 0] > 1]
        raise InputError(
            f"Sources {listing(outside)} lie outside the head. Check their MNI coordinates."
        )
    # A head is longer than a sphere, so the poles of the brain can reach into its skull.
    sources = centre + offsets * _BRAIN / np.maximum(eccentricity, _BRAIN)
    electrodes = centre + radius * _directions(names, positions_m, centre)

    info = mne.create_info(list(names), 100, "eeg")
    places = dict(zip(names, electrodes, strict=True))
    info.set_montage(mne.channels.make_dig_montage(places, coord_frame="head"), verbose="error")
    upward = np.tile([0.0, 0, 1], (len(sources), 1))
    space = mne.setup_volume_source_space(pos={"rr": sources, "nn": upward}, verbose="error")
    forward = mne.make_forward_solution(info, None, space, sphere, meg=False, verbose="error")
    return forward["sol"]["data"].reshape(len(names), len(sources), 3).swapaxes(0, 1)


def forward_lead_field(
    network: Network, names: Sequence[str], forward: Any, subjects_dir: Path | None = None
) -> FloatArray:
    """The same from an `mne.Forward` or its file, at the points nearest to the sources."""
    if not isinstance(forward, mne.Forward):
        try:
            forward = mne.read_forward_solution(forward, verbose="error")
        except ValueError as error:
            raise InputError(f"{forward} is not an MNE forward solution: {error}") from error
    if forward["sol"]["data"].shape[1] != 3 * forward["nsource"]:
        raise InputError(
            "The forward model has fixed orientations, but DCM estimates them. "
            "Use the free-orientation solution."
        )
    forward = mne.convert_forward_solution(forward, surf_ori=False, verbose="error")
    rows = {name.casefold(): row for row, name in enumerate(forward["sol"]["row_names"])}
    if missing := [name for name in names if name.casefold() not in rows]:
        raise InputError(
            f"The forward model lacks channels {listing(missing)}. "
            "Compute it for this montage, or list them in eeg.bad."
        )

    in_mri, subject = network.mni_mm / 1000, forward["src"][0].get("subject_his_id")
    if subject not in (None, "fsaverage"):  # whose MRI frame is MNI space already
        if subjects_dir is None:
            raise InputError(
                f"The forward model is for the MRI of {subject!r}, so the MNI coordinates need "
                "its Talairach transform. Set dcm.subjects_dir to FreeSurfer's subjects folder."
            )
        to_mni = mne.read_talxfm(subject, subjects_dir, verbose="error")
        in_mri = mne.transforms.apply_trans(mne.transforms.invert_transform(to_mni), in_mri)
    wanted = mne.transforms.apply_trans(forward["mri_head_t"], in_mri)
    distances = np.linalg.norm(forward["source_rr"] - wanted[:, None], axis=2)
    for source, distance in zip(network.sources, distances.min(axis=1), strict=True):
        if distance > _FARTHEST_M:
            raise InputError(
                f"The forward model's nearest point to {source} is {1000 * distance:.0f} mm away. "
                "Check its head-to-MRI transform, or use a denser source space."
            )
    gain = forward["sol"]["data"].reshape(len(rows), -1, 3)
    channels = [rows[name.casefold()] for name in names]
    return gain[channels][:, distances.argmin(axis=1)].swapaxes(0, 1).astype(float)
