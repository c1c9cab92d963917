"""The offline tab, with its real worker process."""

import numpy as np
import pytest

from rtmmn.log import Action
from rtmmn.output.folder import read_summary
from rtmmn.sources.simulated_head import cap
from rtmmn.sources.simulator import Traits, simulate
from tests.lab import RATE, START_S, UNFILTERED, Lab, Part, eeg_stream, texts, wait_for


def replayed(desk, lab, tmp_path, **options):
    shown = desk({**UNFILTERED, "evidence.models": "mmn27"}, live=False, **options)
    shown.inputs, shown.folder = [str(lab.write(tmp_path / "run.xdf"))], tmp_path / "results"
    shown.window.toolbar.tabs.setCurrentIndex(1)
    return shown.play(lab.log(block=RATE))


def finish(shown):
    tab, said = shown.window.offline, set()
    wait_for(lambda: said.add(tab.status.text()) or tab.poll() or tab.job is None, 300)
    shown.settle()
    return said


def test_the_run_is_fitted_and_shown_beside_the_live_result(desk, tmp_path):
    lab = Lab()
    shown = replayed(desk, lab, tmp_path, roi="Fz,Pz").play([Action("bad", "Pz")])
    tab = shown.window.offline
    tab.fit.click()
    assert tab.progress.isVisible()
    assert not tab.fit.isEnabled()
    assert len(finish(shown)) > 1

    assert tab.status.text() == f"Saved in {tmp_path / 'results' / 'fit'}"
    assert read_summary(tmp_path / "results" / "fit")["n_trials"] == 60
    fz = lab.epochs()[..., 0]
    expected = fz[lab.deviant].mean(axis=0) - fz[~lab.deviant].mean(axis=0)
    assert tab.models.waves.difference.curve.getData()[1] == pytest.approx(expected, abs=1e-3)
    assert tab.models.map.image.image.sum(axis=0) == pytest.approx(1)
    assert tab.models.widget.isVisible()
    assert tab.waves.view.legend.isVisible()


def test_a_bad_file_gets_a_message_and_leaves_nothing(desk, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown = desk()
    shown.window.offline.fit_files([str(tmp_path / "absent.xdf")])
    finish(shown)

    assert shown.window.offline.status.text().startswith("There is no file")
    assert not list(tmp_path.glob("rtmmn-results/*"))


def test_a_fit_can_be_cancelled_and_one_that_dies_is_reported(desk, tmp_path):
    shown = replayed(desk, Lab(n_trials=10), tmp_path)
    tab = shown.window.offline
    tab.fit.click()
    process = tab.job.child.process
    tab.cancel.click()
    assert process.poll() is not None
    assert tab.status.text() == "Cancelled."

    tab.dcm.click()
    tab.job.child.process.kill()
    finish(shown)
    assert "ended unexpectedly" in tab.status.text()
    assert tab.fit.isEnabled()


def test_a_dcm_of_the_run_is_shown(desk, tmp_path):
    lab = Lab()
    samples, onsets = simulate(lab.deviant.astype(int), Traits(effect=3, blinks_per_minute=0))
    times = START_S + np.arange(len(samples)) / RATE
    lab.eeg = Part(eeg_stream(cap(32)), times, samples)
    lab.markers = Part(lab.markers.stream, times[onsets], texts(1 + lab.deviant))
    shown = replayed(desk, lab, tmp_path)
    shown.window.offline.dcm.click()
    finish(shown)

    assert shown.window.offline.status.text().startswith("Saved in")
    explained = read_summary(tmp_path / "results" / "dcm")["explained_variance"]
    assert f"DCM of this run: {explained:.0%} of the variance explained" in shown.texts()
