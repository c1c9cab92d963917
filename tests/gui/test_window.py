"""The run's states, and what the operator can do."""

import gc
import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
from PyQt5.QtCore import Qt, QTimer
from PyQt5.QtGui import QTextDocument
from PyQt5.QtWidgets import QApplication, QLabel, QWidget

from rtmmn.log import Action, Notice
from rtmmn_apps.gui.frames import Pace, Stop
from rtmmn_apps.gui.state import MOST_POINTS, Course
from tests.lab import LABELS, RATE, Lab, eeg_stream, texts

MARKUP = "<h1>A&B</h1>"
CLICK = Qt.MouseButton.LeftButton


def answer(text):
    def press():
        box = QApplication.activeModalWidget()
        next(button for button in box.buttons() if button.text() == text).click()

    QTimer.singleShot(0, press)


def test_it_goes_from_waiting_through_a_signal_check_to_a_verdict(desk):
    shown, events = desk().play([]), Lab().log()
    assert shown.card("Verdict").startswith("Waiting for the EEG")
    assert shown.board.eeg.excuse.isVisible()

    shown.play(events[:35])
    assert shown.card("Verdict").startswith("Signal check")
    assert shown.card("Channels") == "6 of 6 good | 250 Hz, no gaps."
    assert shown.board.eeg.scope.isVisible()

    shown.play(events[35:])
    since = shown.monitor.analysis.detected_at_trial
    assert shown.card("Verdict").startswith(f"Deviants and standards differ | Since trial {since} ")
    assert shown.card("Trials") == "60 | 0 flagged (0%)."
    assert not shown.window.header.cards["Closed loop"].isVisible()
    assert not shown.window.header.banner.isVisible()


def test_bad_channels_and_the_cause_of_flagged_trials_are_named(desk):
    lab = Lab(n_trials=40)
    lab.eeg.values[:, 4] = 0
    lab.eeg.values[lab.onsets[-6:, None] + np.arange(40, 60), :4] += np.float32(
        [200, 400, 200, 200]
    )
    shown = desk().play(lab.log())

    assert shown.card("Channels") == "5 of 6 good | M1 flat."
    assert shown.card("Trials").endswith("6 of the last 20, 6 by Cz.")
    assert shown.window.header.cards["Trials"].tone == "warning"


def test_a_dismissed_fault_shows_again_when_it_returns(desk):
    shown = desk().play(Lab(n_trials=5).log())
    banner, lost = shown.window.header.banner, Notice("error", "eeg stream", "The EEG is lost.")
    shown.play([lost, Notice("warning", "gap", "A gap.")])
    assert banner.text.text() == "The EEG is lost. (1 more under Messages)"
    assert shown.card("Channels").startswith("No signal")

    banner.dismiss.click()
    assert not shown.play([]).window.header.banner.isVisible()
    shown.play([Notice("info", "eeg stream", "It is back.")]).play([lost])
    assert banner.isVisible()


def test_a_silent_engine_is_pointed_out(desk, monkeypatch):
    shown = desk().play([])
    monkeypatch.setattr("rtmmn_apps.gui.window.SILENCE_S", 0)
    shown.window.tick()
    assert "out of date" in shown.window.header.banner.text.text()
    assert not shown.play([]).window.header.banner.isVisible()


def test_the_end_shows_where_the_results_are_and_any_error(desk, tmp_path):
    shown = desk().play(Lab(n_trials=5).log())
    banner, last = (
        shown.window.header.banner,
        replace(shown.feed.frame(whole=True), folder=tmp_path),
    )
    shown.window.take(replace(last, errors=()))
    assert str(tmp_path) in banner.text.text()
    assert not shown.window.toolbar.note.isEnabled()

    shown.window.take(replace(last, errors=("The disk is full.",)))
    assert (banner.tone, banner.text.text()[:17]) == ("error", "The disk is full.")
    assert shown.window.close()


def test_the_advice_gives_way_to_the_stop(desk):
    shown = desk({"design.advise": True, "stop.max_trials": 12, "evidence.models": "mmn27"})
    events = Lab(n_trials=14).log()
    shown.play(events[:90])
    advice = " ".join("D" if deviant else "S" for deviant in shown.window.run.heard[-1].advice)
    assert shown.card("Closed loop") == f"Next: {advice} | Stops at trial 12."

    shown.play(events[90:])
    assert shown.card("Closed loop") == "Stop | Reached the trial limit at trial 12."


def test_a_channel_is_marked_bad_and_good_again(desk, qtbot):
    shown = desk().play(Lab(n_trials=5).log())
    tiles = shown.panel("Channels").tiles
    for kind, card in [("bad", "5 of 6 good | Pz marked bad."), ("good", "6 of 6 good")]:
        qtbot.mouseClick(tiles, CLICK, pos=tiles.boxes()[2].center().toPoint())
        menu = QApplication.activePopupWidget()
        menu.actions()[0].trigger()
        menu.close()
        assert shown.sent[-1] == Action(kind, "Pz")
        assert shown.play([]).card("Channels").startswith(card)


def test_a_note_reaches_the_engine_and_the_messages(desk, qtbot):
    shown = desk().play(Lab(n_trials=5).log())
    qtbot.keyClicks(shown.window.toolbar.note, " Sneezed ")
    for _ in range(2):
        qtbot.keyClick(shown.window.toolbar.note, Qt.Key.Key_Return)

    assert shown.sent == [Action("note", "Sneezed")]
    assert "before trial 6: Sneezed" in shown.play([]).panel("Messages").log.toPlainText()


def test_a_replay_has_pause_and_speed_and_closes_unasked(desk):
    shown = desk(live=False)
    toolbar = shown.window.toolbar
    toolbar.pause.click()
    toolbar.speed.menu().actions()[-1].trigger()
    toolbar.pause.click()

    assert shown.sent == [Pace(1, True), Pace(math.inf, True), Pace(math.inf, False)]
    assert shown.window.close()


def test_ending_a_live_run_asks_first(desk):
    shown = desk()
    answer("Keep recording")
    assert not shown.window.close()
    answer("Keep recording")
    shown.window.toolbar.end.click()
    assert shown.sent == []

    answer("End the run")
    shown.window.toolbar.end.click()
    assert shown.sent == [Stop()]
    answer("End the run and close")
    assert shown.window.close()


def test_users_text_is_never_markup(desk, qtbot):
    lab, long = Lab(n_trials=30), "W" * 70
    lab.eeg.stream = eeg_stream([MARKUP, long, *LABELS[2:]], name=MARKUP)
    lab.eeg.values[:, 0] = 0
    lab.markers.values = texts(np.where(lab.deviant, MARKUP, "1"))
    features = {code: {MARKUP: value} for value, code in enumerate(["1", MARKUP, long])}
    shown = desk({"paradigm.features": features}, deviant=[MARKUP, long]).play(lab.log())
    shown.play([Action("note", MARKUP), Notice("error", "any", MARKUP + "x" * 100_000)])
    for name in shown.board.panels:
        shown.panel(name)

    def rendered(html):
        document = QTextDocument()
        document.setHtml(html)
        return document.toPlainText()

    labels = [label for label in shown.window.findChildren(QLabel) if MARKUP in label.text()]
    assert len(labels) >= 3
    assert all(label.textFormat() == Qt.TextFormat.PlainText for label in labels)
    tips = [widget.toolTip() for widget in shown.window.findChildren(QWidget)]
    tips = [tip for tip in tips if "A&" in tip]
    tips.append(shown.board.waves.view.contrasts.item(0).toolTip())
    assert all(MARKUP in rendered(tip) for tip in tips)
    axis = shown.board.panels["Trackers"].rows[MARKUP][0].getAxis("left")
    assert axis.label.toPlainText().strip() == MARKUP
    assert f": {MARKUP}" in shown.board.panels["Messages"].log.toPlainText()
    assert (shown.window.width(), shown.window.height()) == (1366, 768)

    scope = shown.board.eeg.scope
    qtbot.mouseClick(scope, CLICK, pos=scope.area.topLeft().toPoint())
    menu = QApplication.activePopupWidget()
    assert menu.actions()[0].text() == "Mark <h1>A&&B</h1> bad"
    menu.close()


def test_a_window_that_takes_nothing_gets_only_the_last_of_the_signal(desk):
    shown, lab = desk({"evidence.models": "DD"}), Lab(n_trials=200)
    shown._feed(lab.log(block=RATE))
    frame = shown.feed.frame()

    assert sum(len(block.times) for block in frame.signal) <= 14 * RATE
    assert frame.signal[-1].times[-1] == pytest.approx(lab.eeg.times[-1])
    assert [heard.trial for heard in frame.heard] == list(range(51, 201))


def test_memory_stops_growing(desk, monkeypatch):
    monkeypatch.setattr("rtmmn_apps.gui.state.MOST_POINTS", 20)
    shown, events = desk({"evidence.models": ["DD", "Kalman"]}), Lab(n_trials=480).log(block=RATE)
    sizes = []
    for part in np.array_split(np.arange(len(events)), 6):
        shown.play(events[part[0] : part[-1] + 1])
        gc.collect()
        sizes.append((len(pickle.dumps(shown.window.run)), len(gc.get_objects())))
    assert sizes[-1] == pytest.approx(sizes[2], rel=0.03)


def test_a_long_course_is_thinned_evenly_and_ends_at_the_latest_trial():
    course = Course()
    for trial in range(1, 60_002):
        course.add(trial, [2 * trial])
    trials, (values,) = course.arrays()

    assert MOST_POINTS / 2 <= len(trials) <= MOST_POINTS
    assert (trials[0], trials[-1]) == (1, 60_001)
    assert np.diff(trials).max() <= 2 * 60_001 / len(trials)
    assert values == pytest.approx(2 * trials)
