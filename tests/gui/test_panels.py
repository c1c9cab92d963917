"""Each panel shows the numbers that another route gives."""

from dataclasses import replace

import numpy as np
import pytest
from PyQt5.QtCore import Qt
from scipy.interpolate import RBFInterpolator

import rtmmn
from rtmmn_apps.gui.panels.scalp import PIXELS, spline_map
from tests.lab import LABELS, UNFILTERED, Lab, eeg_stream, texts, wait_for


def mapped(shown):
    panel = shown.board.panels["Scalp"]
    wait_for(lambda: shown.settle() or "Looking" not in panel.excuse.text())
    return panel


def test_waves_are_the_averages_of_plainly_cut_epochs(desk):
    lab = Lab()
    view = desk(UNFILTERED, roi="Fz").play(lab.log()).board.waves.view

    fz = lab.epochs()[..., 0]
    standard, deviant = fz[~lab.deviant].mean(axis=0), fz[lab.deviant].mean(axis=0)
    times_ms, drawn = view.difference.curve.getData()
    assert times_ms == pytest.approx(np.arange(-100, 601, 4))
    assert drawn == pytest.approx(deviant - standard, abs=1e-4)
    assert view.standard.curve.getData()[1] == pytest.approx(standard, abs=1e-4)
    labels = [label for *_, label in view.legend.entries]
    assert labels[:2] == [
        f"standard, n = {(~lab.deviant).sum()}",
        f"deviant, n = {lab.deviant.sum()}",
    ]
    start_ms, end_ms = view.span.getRegion()
    assert view.span.isVisible()
    assert 80 < start_ms < end_ms < 240


def test_no_place_is_shown_without_a_verdict(desk):
    shown = desk().play(Lab(effect_uv=0).log())

    assert shown.card("Verdict").startswith("Inconclusive | ")
    assert not shown.board.waves.view.span.isVisible()
    assert "Clearest" not in shown.board.waves.caption.text()


def test_each_contrast_has_its_own_wave_and_verdict(desk):
    lab = Lab(n_trials=120)
    codes = 1 + lab.deviant
    codes[np.flatnonzero(~lab.deviant)[5::4]] = 3  # a deviant that evokes nothing
    lab.markers.values = texts(codes)
    shown = desk(UNFILTERED, roi="Fz", deviant=["2", "3"]).play(lab.log())
    view = shown.board.waves.view

    assert "✓" in view.contrasts.item(0).text()
    assert "inconclusive" in view.contrasts.item(1).text()
    assert "1 of 2 contrasts" in shown.card("Verdict")

    view.contrasts.setCurrentRow(1)
    fz = lab.epochs()[..., 0]
    expected = fz[codes == 3].mean(axis=0) - fz[codes == 1].mean(axis=0)
    assert mapped(shown).caption.text().startswith("3, ")
    assert view.difference.curve.getData()[1] == pytest.approx(expected, abs=1e-4)


def test_surprise_bars_follow_the_chosen_models(desk):
    lab = Lab(n_trials=40)
    shown = desk().play(lab.log())
    panel = shown.panel("Surprise")
    names = [model.name for model in shown.monitor.models]
    panel.choose(names.index("SSA_10"))
    panel.choose(names.index("IF_13"))
    shown.settle()

    expected = rtmmn.predict(lab.deviant.astype(int), models=["BLsurp_20", "TP_6", "IF_13"])
    for bars, model in zip(panel.bars, ["BLsurp_20", "TP_6", "IF_13"], strict=False):
        assert np.corrcoef(bars.opts["height"], expected[model])[0, 1] == pytest.approx(1)
    assert not panel.bars[3].isVisible()


def test_measured_amplitudes_are_the_means_of_the_good_roi_channels(desk):
    lab = Lab(n_trials=40, effect_uv=0)
    shown = desk({**UNFILTERED, "eeg.bad": ["Cz"]}, roi="Fz,Cz,F3").play(lab.log())

    trials, amplitudes = shown.panel("Surprise").dots["deviant"].getData()
    assert trials.tolist() == (np.flatnonzero(lab.deviant) + 1).tolist()
    from_100_to_250_ms = lab.epochs()[lab.deviant, 50:88][..., [0, 3]]
    assert amplitudes == pytest.approx(from_100_to_250_ms.mean(axis=(1, 2)), abs=1e-4)


def test_the_heat_map_has_a_response_only_where_one_was_planted(desk):
    shown = desk({**UNFILTERED, "evidence.models": ["null", "DD"]}).play(Lab(n_trials=100).log())
    panel = shown.panel("By latency")

    null, response = panel.map.image.image
    assert null + response == pytest.approx(1)
    assert response[24:28].min() > 0.99  # 140 to 180 ms
    assert np.median(response[40:]) < 0.5
    assert "DD (a fixed response to deviants): decisive" in panel.caption.text()


def test_rolling_evidence_forgets_a_response_that_has_gone(desk):
    lab, silent = Lab(n_trials=100), Lab(n_trials=100, effect_uv=0)
    lab.eeg.values[lab.onsets[55] :] = silent.data[lab.onsets[55] :]
    settings = {**UNFILTERED, "evidence.models": ["null", "DD"], "evidence.rolling_trials": 40}
    shown = desk(settings).play(lab.log())
    panel = shown.panel("By latency")
    assert panel.map.image.image[1, 24:28].min() > 0.99

    panel.rolling.choose(True)
    shown.settle()
    assert panel.map.image.image[1, 24:28].max() < 0.9


def test_courses_end_at_the_engines_numbers(desk):
    shown = desk().play(Lab().log())
    analysis = shown.monitor.analysis

    trials, decades = shown.panel("Verdict").curve.getData()
    assert trials.tolist() == list(range(1, 61))
    assert decades[-1] == pytest.approx(analysis.log_bayes_factor / np.log(10))
    assert trials[decades >= np.log10(20)][0] == analysis.detected_at_trial
    curves = shown.panel("Over trials").curves
    assert {name: curve.getData()[1][-1] for name, curve in curves.items()} == analysis.families


def test_the_trackers_ring_a_new_tone_and_cross_an_omission(desk):
    lab = Lab(n_trials=36)
    times = lab.markers.times[0] + 0.5 * np.delete(np.arange(35), 25)
    lab.markers = replace(lab.markers, times=times, values=texts([1] * 18 + [2] + [1] * 15))
    features = {"1": {"frequency": 700}, "2": {"frequency": 750}}
    shown = desk({"paradigm.features": features}).play(lab.log())
    panel = shown.panel("Trackers")

    assert np.transpose(panel.rows["frequency"][1]["value"].getData()).tolist() == [[19, 750]]
    assert panel.rows["interval (s)"][1]["omitted"].getData()[0].tolist() == [25.5]
    assert "1 omitted" in shown.card("Trials")


def test_the_trackers_say_when_they_are_not_running(desk):
    shown = desk({"evidence.models": "mmn27"}).play(Lab(n_trials=5).log())
    assert "not among" in shown.panel("Trackers").excuse.text()


def test_the_map_is_a_thin_plate_spline():
    rng = np.random.default_rng(1)
    at, values = rng.uniform(-1, 1, (20, 2)), rng.normal(size=20)
    steps = np.linspace(-1.2, 1.2, 2 * PIXELS + 1)[1::2]
    grid = [(x, y) for y in steps for x in steps]

    expected = RBFInterpolator(at, values, kernel="thin_plate_spline", smoothing=5e-4)(grid)
    assert spline_map(at, values, 1.2).ravel() == pytest.approx(expected, abs=1e-6)


def test_a_left_frontal_negativity_is_blue_at_the_top_left(desk):
    names = ["F3", "F4", "Fz", "C3", "C4", "Cz", "P3", "P4", "Pz", "T7", "T8", "Oz"]
    lab = Lab(n_trials=40, effect_uv=-30)
    values = np.random.default_rng(0).normal(0, 4, (len(lab.data), len(names))).astype("f4")
    values[:, 0] = lab.data[:, 0]
    lab.eeg = replace(lab.eeg, stream=eeg_stream(names), values=values)
    shown = desk().play(lab.log())
    panel = mapped(shown)

    view = panel.image.getViewWidget()
    picture = view.grab().toImage()
    colours = {
        (x, y): picture.pixelColor(x, y)
        for x in range(0, picture.width(), 4)
        for y in range(0, picture.height(), 4)
    }
    x, y = max(colours, key=lambda at: colours[at].blue() - colours[at].red())
    assert x < 0.45 * picture.width()
    assert y < 0.45 * picture.height()

    panel.slider.triggerAction(panel.slider.SliderAction.SliderToMaximum)
    shown.settle()
    assert panel.caption.text() == "Mean of 570 to 600 ms"


def test_the_map_says_when_positions_are_unknown(desk):
    lab = Lab(n_trials=10)
    lab.eeg.stream = eeg_stream([f"E{number}" for number in range(len(LABELS))])
    assert "positions are unknown" in mapped(desk().play(lab.log())).excuse.text()


def test_panels_can_be_closed_floated_and_reset(desk):
    shown = desk().play(Lab(n_trials=10).log())
    docks = shown.board.docks
    before = docks["Waves"].geometry()
    docks["Scalp"].toggleViewAction().trigger()
    docks["Waves"].setFloating(True)
    shown.board.addDockWidget(Qt.DockWidgetArea.TopDockWidgetArea, docks["EEG"])
    shown.settle()
    assert not docks["Scalp"].isVisible()

    shown.board.menu.actions()[-1].trigger()
    shown.settle()
    assert docks["Scalp"].isVisible()
    assert not docks["Waves"].isFloating()
    assert docks["Waves"].geometry().getRect() == pytest.approx(before.getRect(), abs=12)


@pytest.mark.parametrize("n_trials", [1, 4])
def test_every_panel_copes_with_almost_no_data_on_a_small_screen(desk, n_trials):
    shown = desk(size=(1280, 680)).play(Lab(n_trials=n_trials).log())
    mapped(shown)
    for name in shown.board.panels:
        assert not shown.panel(name).outdated
        assert "nan" not in " ".join(shown.texts())
    assert (shown.window.width(), shown.window.height()) == (1280, 680)
