"""Lead fields: where the sources land, and whose frame the electrodes are in."""

import mne
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rtmmn.dcm.head import forward_lead_field, sphere_lead_field
from rtmmn.dcm.network import load_network
from rtmmn.dcm.simulate import cap
from rtmmn.errors import InputError

MMN = load_network("mmn")


def similarity(one, other):
    one, other = (g - g.mean(axis=1, keepdims=True) for g in (one, other))
    return min(np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in zip(one, other, strict=True))


@pytest.mark.parametrize(
    ("network", "nearest"),
    [
        ("mmn", {"lSTG": "T7 TP7 C5 CP5", "rSTG": "T8 TP8 C6 CP6", "rIFG": "F8 FT8 F6 FC6"}),
        ("face", {"lV1": "O1 Oz", "rV1": "O2 Oz", "lOFA": "PO7 O1 P7", "rOFA": "PO8 O2 P8"}),
    ],
)
def test_each_source_is_strongest_under_the_electrodes_above_it(network, nearest):
    network, (names, positions) = load_network(network), cap()
    size = np.linalg.norm(sphere_lead_field(network, names, positions), axis=2)
    for source, electrodes in nearest.items():
        assert names[size[network.sources.index(source)].argmax()] in electrodes.split()


def test_named_electrodes_may_be_in_any_frame_and_unit():
    names, positions = cap()
    moved = 1000 * Rotation.from_euler("z", 90, degrees=True).apply(positions) + 40
    assert sphere_lead_field(MMN, names, moved) == pytest.approx(
        sphere_lead_field(MMN, *cap()), abs=0.01
    )


def test_electrodes_with_other_names_are_taken_in_head_coordinates():
    names, positions = cap()
    numbered = sphere_lead_field(MMN, [f"E{i}" for i in range(64)], 1.1 * positions)
    assert similarity(numbered, sphere_lead_field(MMN, names, positions)) > 0.99


def test_a_flat_layout_is_refused():
    names, positions = cap()
    with pytest.raises(InputError, match="one plane"):
        sphere_lead_field(MMN, names, positions * [1, 1, 0])


@pytest.fixture(scope="module")
def forward():
    """Built by MNE alone, in fsaverage's frame, with the sources among other points."""
    info = mne.create_info(cap()[0][::-1], 200, "eeg").set_montage("colin27_1005")
    points = np.r_[[[0, 0, 0.03], [0.02, -0.05, 0]], MMN.mni_mm[::-1] / 1000]
    with mne.use_log_level("error"):
        space = mne.setup_volume_source_space(pos={"rr": points, "nn": points})
        sphere = mne.make_sphere_model("auto", "auto", info)
        return mne.make_forward_solution(info, "fsaverage", space, sphere)


def test_an_own_forward_model_agrees_with_the_sphere(forward, tmp_path):
    forward.save(tmp_path / "own-fwd.fif", verbose="error")
    own = forward_lead_field(MMN, cap()[0], tmp_path / "own-fwd.fif")
    assert similarity(own, sphere_lead_field(MMN, *cap())) > 0.95


def test_an_unsuitable_forward_model_is_refused(forward):
    with pytest.raises(InputError, match="lacks channels 'E1'"):
        forward_lead_field(MMN, ["E1"], forward)
    with pytest.raises(InputError, match="nearest point to lV1"):
        forward_lead_field(load_network("face"), cap()[0], forward)


def test_an_individual_mri_needs_its_talairach_transform(forward, monkeypatch, tmp_path):
    own = forward.copy()
    own["src"][0]["subject_his_id"] = "sub-01"
    with pytest.raises(InputError, match="subjects_dir"):
        forward_lead_field(MMN, cap()[0], own)
    # An MRI whose origin lies 3 cm from MNI's. Reading the transform needs a whole MRI volume.
    to_mni = np.eye(4)
    to_mni[1, 3] = 0.03
    own["mri_head_t"]["trans"] = own["mri_head_t"]["trans"] @ to_mni
    monkeypatch.setattr(
        mne, "read_talxfm", lambda *_, **__: mne.Transform("mri", "mni_tal", to_mni)
    )
    expected = forward_lead_field(MMN, cap()[0], forward)
    assert forward_lead_field(MMN, cap()[0], own, tmp_path) == pytest.approx(expected)
