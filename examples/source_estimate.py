"""Take a fit's difference wave to minimum-norm sources, in a spherical head.

    python examples/source_estimate.py RESULTS_FOLDER

Nothing is downloaded. With the participant's MRI, put their surfaces and BEM in place of the
sphere and the grid. A sphere with template positions gives a region, not a point.
"""

import sys
from pathlib import Path

import mne
import numpy as np

SIGNAL_TO_NOISE = 3  # MNE's usual value for averages


def estimate_sources(
    folder: Path, contrast: int | str = 0
) -> tuple[mne.VolSourceEstimate, np.ndarray]:
    """Return sLORETA's noise-normalised minimum norm, and each source's head coordinates in m."""
    evoked = mne.read_evokeds(folder / "differences-ave.fif", contrast)
    noise = mne.read_cov(folder / "noise-cov.fif")

    evoked.pick("eeg", exclude="bads")
    placed = [c["ch_name"] for c in evoked.info["chs"] if np.isfinite(c["loc"][:3]).all()]
    evoked.pick(placed).set_eeg_reference(projection=True)

    head = mne.make_sphere_model("auto", "auto", evoked.info)
    grid = mne.setup_volume_source_space(sphere=head, pos=15, exclude=20)
    forward = mne.make_forward_solution(evoked.info, trans=None, src=grid, bem=head)
    inverse = mne.minimum_norm.make_inverse_operator(evoked.info, forward, noise, depth=None)
    sources = mne.minimum_norm.apply_inverse(evoked, inverse, SIGNAL_TO_NOISE**-2, "sLORETA")
    return sources, forward["source_rr"]


if __name__ == "__main__":
    mne.set_log_level("warning")
    sources, places_m = estimate_sources(Path(sys.argv[1]))
    source, time_s = sources.get_peak(tmin=0, vert_as_index=True)
    right, front, up = 1e3 * places_m[source]
    print(f"Peak at {1e3 * time_s:.0f} ms: {right:.0f} mm right, {front:.0f} front, {up:.0f} up.")
