"""The scrolling traces."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rtmmn
from rtmmn.eeg.channels import lay_out
from rtmmn.monitor.reports import Signal
from rtmmn_apps.gui.traces import Traces
from tests.lab import CODES, RATE, UNFILTERED, Lab, eeg_stream


def ink(widget):
    """(height, width): how dark each pixel is."""
    image = widget.grab().toImage().convertToFormat(24)  # 8-bit grey
    rows = np.frombuffer(image.bits().asstring(image.byteCount()), np.uint8)
    return 255 - rows.reshape(image.height(), -1)[:, : image.width()].astype(int)


def traces(**shortcuts):
    return Traces(lay_out(eeg_stream(), rtmmn.load_settings(**CODES, **shortcuts)))


def test_scrolling_gives_the_picture_that_drawing_afresh_does(desk):
    shown, events = desk(), Lab(n_trials=6).log(block=40)
    scope = shown.board.eeg.scope
    for event in events:
        shown.play([event])
        scope.repaint()
    scrolled = ink(scope)

    scope.resizeEvent(None)
    assert (scrolled > 100).sum() > 2000
    assert (np.abs(ink(scope) - scrolled) > 60).mean() < 0.002


def test_a_positive_pulse_points_up_in_its_lane_at_its_time(desk):
    lab = Lab(n_trials=8)
    lab.eeg.values[:] = np.random.default_rng(0).normal(0, 0.5, lab.data.shape)
    lab.markers = None
    calm = ink(desk(UNFILTERED).play(lab.log()).board.eeg.scope)
    lab.eeg.values[-2 * RATE, 2] = 40
    scope = desk(UNFILTERED).play(lab.log()).board.eeg.scope

    rows, columns = np.nonzero(ink(scope) - calm > 100)
    area = scope.area
    assert (area.right() - np.median(columns)) / area.width() == pytest.approx(2 / 6, abs=0.01)
    assert (rows.min() - area.top()) / area.height() == pytest.approx((2.5 - 0.4) / 6, abs=0.02)


def test_lines_break_at_a_gap_and_the_reference_is_subtracted():
    kept = traces(reference="M1")
    times = np.r_[:100, 150:250] / RATE
    common = np.sin(40 * times)[:, None] * np.ones(6)
    kept.add(Signal(times, 50 * common), np.ones(6, bool))

    _, values, joined = kept.between(0, 1, 1 / RATE)
    assert np.flatnonzero(~joined).tolist() == [99, 199]
    assert np.abs(values).max() < 1e-9


def test_a_coarse_screen_keeps_the_peaks():
    kept, values = traces(), np.zeros((2500, 6))
    values[1234, 0], values[777, 1] = 90, -70
    kept.add(Signal(np.arange(2500) / RATE, values), None)

    times, drawn, _ = kept.between(0, 10, 0.1)
    assert len(times) < 250
    assert (drawn[:, 0].max(), drawn[:, 1].min()) == pytest.approx((90, -70), abs=1)


@given(
    st.lists(
        st.tuples(
            st.floats(-100, 100),
            st.integers(1, 4000),
            st.sampled_from([0, 1e4, 1e300, np.inf, np.nan]),
        ),
        min_size=1,
        max_size=6,
    )
)
def test_the_newest_sample_is_last_whatever_the_clock_and_values_do(blocks):
    kept = traces(reference="average")
    for start_s, n, value in blocks:
        times = start_s + np.arange(n) / RATE
        kept.add(Signal(times, np.full((n, 6), value)), np.ones(6, bool))
        assert kept.between(times[-1] - 6, times[-1], 1 / RATE)[0][-1] == times[-1]
