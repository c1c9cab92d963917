import json
import resource
import signal
from dataclasses import replace

import numpy as np
import pandas as pd
import pylsl
import pytest
import pyxdf

import rtmmn
from rtmmn.log import Notice, Samples, Tick
from rtmmn.output.folder import read_table
from rtmmn.sources.files import read_files
from tests.lab import CODES, RATE, RTMMN, UNFILTERED, Lab, run_rtmmn, wait_for

RAW = [f"--set={key}={value}" for key, value in UNFILTERED.items()]


def finish(process, how=signal.SIGINT, status=0):
    process.send_signal(how)
    output = process.communicate(timeout=90)
    assert process.returncode == status, output[1]
    assert "Traceback" not in output[1]
    return "".join(output)


def recorded_eeg(rig):
    streams = pyxdf.load_xdf(rig.out / "recording.xdf", dejitter_timestamps=False)[0]
    return [stream for stream in streams if stream["info"]["type"] == ["EEG"]]


def assert_replay_repeats(rig):
    again = rtmmn.replay(rig.out, out=rig.out.with_name("again"))
    for name in ("trials.tsv", "evidence.tsv", "erp.tsv"):
        live, replayed = (read_table(folder / name) for folder in (rig.out, again.folder))
        pd.testing.assert_frame_equal(replayed, live, rtol=1e-9, atol=1e-9)


def seconds_of_silence_before(rig, words):
    """From the recording's own ticks, so that a slow test process cannot distort it."""
    now_s = heard_s = 0
    for event in read_files([rig.out / "recording.xdf"], rtmmn.load_settings()):
        if isinstance(event, Tick):
            now_s = event.now_s
        elif isinstance(event, Samples) and event.slot == "eeg":
            heard_s = now_s
        elif isinstance(event, Notice) and event.topic == "eeg stream" and words in event.text:
            return now_s - heard_s
    return np.inf


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_run_is_analysed_recorded_and_ended_cleanly(rig, how):
    rig.sender()
    live = rig.live("--roi", "Fz", *RAW)
    rig.await_clean(25)
    assert "Results" in finish(live, how)

    erp = read_table(rig.out / "erp.tsv").set_index("time").deviant
    assert erp[-0.004] == pytest.approx(0, abs=5)
    assert erp[0.0] == pytest.approx(20, abs=5)
    (eeg,) = recorded_eeg(rig)
    assert set(np.diff(eeg["time_series"][:, 2])) == {1}
    assert int(eeg["footer"]["info"]["sample_count"][0]) == len(eeg["time_stamps"])
    assert rig.summary()["n_trials"] == len(rig.lines("trials.tsv"))
    assert (rig.out / "report.html").stat().st_size > 10_000
    assert_replay_repeats(rig)


def test_a_source_may_come_late_freeze_die_change_and_return(rig):
    live = rig.live()
    rig.await_notice("There is no EEG stream", "firewall")
    sender = rig.sender()
    rig.await_clean()

    sender.send_signal(signal.SIGSTOP)
    rig.await_notice("EEG stream", "silent")
    sender.send_signal(signal.SIGCONT)
    rig.await_notice("EEG stream", "is back")
    rig.await_clean()

    sender.kill()
    rig.await_notice("EEG stream", "lost")
    changed = rig.sender(500)
    rig.await_notice("500 Hz instead of 250 Hz")
    changed.kill()
    rig.sender()
    rig.await_notice("analysis resumes")
    rig.await_clean(10)
    finish(live)

    assert seconds_of_silence_before(rig, "silent") < 2
    assert seconds_of_silence_before(rig, "lost") < 2
    assert [float(s["info"]["nominal_srate"][0]) for s in recorded_eeg(rig)] == [250, 500, 250]
    assert_replay_repeats(rig)


def test_after_kill_9_at_most_a_second_is_missing(rig):
    rig.sender()
    live = rig.live()
    rig.await_clean(10)
    live.kill()
    killed_s = pylsl.local_clock()
    live.wait()
    assert killed_s - recorded_eeg(rig)[0]["time_stamps"][-1] < 1
    again = rtmmn.replay(rig.out / "recording.xdf")
    assert again.summary["n_trials"] >= 10
    assert "incomplete" in [notice["topic"] for notice in again.summary["notices"]]


def test_two_candidates_are_refused_and_a_later_twin_never_takes_over(rig):
    first, second = rig.sender(), rig.sender()
    refused = rig.live()
    assert "more than one EEG stream" in refused.communicate(timeout=90)[1]
    assert (refused.returncode, rig.out.exists()) == (1, False)

    second.kill()
    live = rig.live()
    rig.await_clean()
    rig.sender()
    rig.await_notice("A second EEG stream")
    first.kill()
    rig.await_notice("EEG stream", "lost")
    wait_for(lambda: "outside_eeg" in rig.lines("trials.tsv")[-1])
    finish(live)
    assert sum("Connected to the EEG" in line for line in rig.lines("notices.tsv")) == 1


def test_a_wrong_setting_ends_the_start_but_never_a_recording_under_way(rig):
    sender = rig.sender()
    refused = rig.live("--roi", "Fzz")
    assert "Did you mean 'Fz'" in refused.communicate(timeout=90)[1]
    assert (refused.returncode, rig.out.exists()) == (1, False)

    sender.kill()
    live = rig.live("--roi", "Fzz")
    rig.await_notice("There is no EEG stream")
    waiting_since_s = pylsl.local_clock()
    wait_for(lambda: pylsl.local_clock() > waiting_since_s + 4)
    rig.sender()
    rig.await_notice("The analysis stopped")
    wait_for(lambda: (rig.out / "recording.xdf").stat().st_size > 40_000)
    assert "is being kept" in finish(live, status=1)
    assert rtmmn.replay(rig.out, roi="Fz").summary["n_trials"] > 5


def test_a_full_disk_is_reported_and_nothing_is_lost_once_it_is_freed(rig):
    rig.sender()
    live = rig.live("--set", "evidence.models=DD")
    rig.await_clean()
    limits = resource.prlimit(live.pid, resource.RLIMIT_FSIZE)
    full = (rig.out / "recording.xdf").stat().st_size + 1001
    resource.prlimit(live.pid, resource.RLIMIT_FSIZE, (full, limits[1]))
    rig.await_notice("error", "cannot be written")
    rig.await_clean()
    resource.prlimit(live.pid, resource.RLIMIT_FSIZE, limits)
    rig.await_notice("caught up")
    finish(live)
    assert set(np.diff(recorded_eeg(rig)[0]["time_series"][:, 2])) == {1}


def test_the_outlets_carry_each_stimulus_and_trial(rig):
    rig.sender()
    live = rig.live("--publish")
    inlets = []
    for name in ("rtmmn-stimuli", "rtmmn-trials"):
        (info,) = pylsl.resolve_byprop("source_id", f"{name}:{rig.name}", timeout=60)[:1]
        inlets.append(pylsl.StreamInlet(info))
    heard, closed = (json.loads(inlet.pull_sample(30)[0][0]) for inlet in inlets)
    wait_for(lambda: len(rig.lines("trials.tsv")) >= max(heard["trial"], closed["trial"]))
    finish(live)

    trials = read_table(rig.out / "trials.tsv").set_index("trial")
    assert heard["values"]["TP_6"] == trials.TP_6[heard["trial"]]
    assert heard["condition"] == trials.condition[heard["trial"]]
    assert set(heard["advice"]) <= {0, 1}
    assert closed["status"] == trials.status[closed["trial"]]
    assert closed["log_bayes_factor"] == trials.log_bayes_factor[closed["trial"]]
    assert sum(closed["families"].values()) == pytest.approx(1)


def test_callbacks_run_live_and_a_failing_one_stops_nothing(rig):
    rig.sender()
    trials = []

    def fail_at_the_tenth(trial):
        trials.append(trial)
        assert len(trials) < 10

    result = rtmmn.live(
        eeg=rig.name,
        markers=rig.name,
        out=rig.out,
        on_trial=fail_at_the_tenth,
        finished=lambda: len(rig.lines("trials.tsv")) > 15,
        **CODES,
    )
    assert [trial.trial for trial in trials] == list(range(1, 11))
    assert len(result.trials) > 15
    assert any("callback failed" in notice["text"] for notice in result.summary["notices"])


def play_into_live(rig, path, *options):
    player = rig.start(*RTMMN, "play", path, "--speed", 10, "--wait", 90)
    live = rig.live(*options)
    assert player.wait(150) == 0
    finish(live)
    return read_table(rig.out / "trials.tsv")


def assert_same_trials(live, replayed):
    columns = ["marker", "status", "SSA_10", "TP_6"]
    pd.testing.assert_frame_equal(live[columns], replayed[columns])
    np.testing.assert_allclose(live.onset, replayed.onset, atol=1e-4)
    np.testing.assert_allclose(live.log_bayes_factor, replayed.log_bayes_factor, atol=0.01)


def test_a_messy_recording_played_over_lsl_gives_the_trials_of_its_replay(rig, tmp_path):
    lab = Lab(n_trials=80)
    lab.eeg.stream = replace(lab.eeg.stream, name=rig.name)
    lab.markers.stream = replace(lab.markers.stream, name=rig.name, rate_hz=1000)
    jitter = np.random.default_rng(0).uniform(-0.005, 0.005, len(lab.data) // 25 + 1)
    lab.eeg.times = lab.eeg.times[0] + np.arange(len(lab.data)) / (RATE + 0.2)
    lab.markers.times = lab.eeg.times[lab.onsets]
    lab.eeg.stamps = lab.eeg.times + np.repeat(jitter, 25)[: len(lab.data)]
    lab.eeg.values += 90_000
    lab.eeg.values[7000:7010] = np.nan
    lab.eeg = lab.eeg.without(4000, 4150)
    path = lab.write(tmp_path / "messy.xdf")

    assert "'1'" in run_rtmmn("streams", path).stdout
    replayed = rtmmn.replay(path, out=tmp_path / "replayed", **CODES).trials
    assert set(replayed.status) == {"ok", "dropout", "missing_samples"}
    assert_same_trials(play_into_live(rig, path), replayed)


def test_a_real_run_played_over_lsl_gives_the_trials_of_its_replay(rig, tmp_path, data_dir):
    path = data_dir / "muse-converted/visual_first-run.xdf"
    names = ["--eeg", "Muse", "--markers", "Markers", "--roi", "TP9,TP10"]
    replayed = rtmmn.replay(path, roi="TP9,TP10", out=tmp_path / "replayed", **CODES).trials
    assert_same_trials(play_into_live(rig, path, *names), replayed)


def test_streams_lists_the_network_with_its_codes(rig):
    rig.sender()
    listing = run_rtmmn("streams", "--duration", 1.5).stdout
    ours = "".join(part for part in listing.split("\n\n") if rig.name in part)
    assert all(text in ours for text in ("250 Hz", "'Fz', 'Cz'", "× '1'", "× '2'"))
