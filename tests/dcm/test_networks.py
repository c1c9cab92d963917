"""Network files as users type them."""

import tomllib

import numpy as np
import pytest

from rtmmn.dcm.masses import neural_mass_on
from rtmmn.dcm.network import define_network, load_network
from rtmmn.errors import InputError

TEXT = """
inputs = ["A1"]
forward = ["A1 -> STG"]
backward = ["STG -> A1"]
[sources]
A1 = [46, -14, 8]
STG = [59, -25, 8]
[families]
gain = ["A1"]
up = ["A1 -> STG"]
"""


def test_the_mismatch_models_are_numbered_as_published():
    names = load_network("mmn").model_names
    assert len(names) == 16
    assert names[:2] == ["sensory + higher + forward + backward", "sensory + higher + forward"]
    assert names[-2:] == ["backward", "none"]


def test_the_face_network_has_seven_models():
    assert load_network("face").model_names[2:5] == ["top", "low + mid", "low + top"]


@pytest.mark.parametrize("link", ["A1->STG", " a1 → stg ", "A1 --> STG"])
def test_links_are_read_however_they_are_typed(tmp_path, link):
    path = tmp_path / "own.toml"
    path.write_text(TEXT.replace("A1 -> STG", link), encoding="utf-8-sig", newline="\r\n")
    network = load_network(path)
    assert network.forward.tolist() == network.effects[1].tolist() == [[0, 0], [1, 0]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('forward = ["A1 -> STG"]', 'forward = ["A1 -> SGT"]', "no source 'SGT'"),
        ('forward = ["A1 -> STG"]', "", "not a connection"),
        ("forward =", "foward =", "Did you mean 'forward'"),
        ("STG -> A1", "A1 <- STG", "one entry per direction"),
        ('gain = ["A1"]', 'gain = ["A1 -> STG"]', "share an effect"),
        ('gain = ["A1"]', "gain = []", "empty"),
        ("[59, -25, 8]", "[590, -250, 80]", "millimetres"),
        ("[59, -25, 8]", "[59, -25]", "sources.STG"),
        ("[sources]", 'models = [["up"], ["UP"]]\n[sources]', "listed twice"),
        ("[sources]", "format_version = 2\n[sources]", "format_version"),
    ],
)
def test_a_wrong_network_is_refused_with_the_cause(old, new, message):
    with pytest.raises(InputError, match=message):
        define_network(tomllib.loads(TEXT.replace(old, new)), "own")


def test_the_microcircuit_refuses_a_family_of_lateral_connections():
    network = define_network(tomllib.loads(TEXT.replace("forward", "lateral")), "own")
    assert neural_mass_on(network, "erp").is_effect.sum() == 2
    with pytest.raises(InputError, match="only lateral"):
        neural_mass_on(network, "cmc")


def test_the_microcircuit_weakens_pairs_connected_both_ways():
    def strength(text):
        mass = neural_mass_on(define_network(tomllib.loads(text), "own"), "cmc")
        return mass.circuits(mass.prior_mean[None], np.zeros((1, 1)), np.zeros(1)).coupling[0, 1, 2]

    both = TEXT.replace('forward = ["A1 -> STG"]', 'forward = ["A1 -> STG", "STG -> A1"]')
    assert strength(both) == pytest.approx(strength(TEXT) / 5)
