import shutil

import pytest
from click.testing import CliRunner

from rtmmn.errors import InputError
from rtmmn.offline.group.cohort import Cohort
from rtmmn.output.folder import write_summary
from rtmmn_apps.cli import main
from tests.offline.group_folders import MODELS, write_participant


@pytest.fixture
def study(tmp_path):
    """A folder with one participant, `a`, and a way to add another, `b`."""
    write_participant(tmp_path / "a", 0, n_trials=60, inputs=[str(tmp_path / "a.xdf")])
    return tmp_path, lambda **changes: write_participant(tmp_path / "b", 1, n_trials=60, **changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"overrides": {"evidence.score": "bic"}}, "evidence.score is 'scale-free' in .* 'bic'"),
        ({"overrides": {"epochs.window_s": 0.02}}, "epochs.window_s"),
        ({"times_s": [0.1, 0.11, 0.12]}, "no latency in common"),
        ({"models": ["TP_6"]}, "Fewer than two models"),
        ({"unit": "fT"}, "'fT'"),
        ({"participant": "a"}, "both of 'a'"),
    ],
)
def test_folders_that_cannot_be_compared_are_refused(study, changes, message):
    folder, add = study
    add(**changes)
    with pytest.raises(InputError, match=message):
        Cohort.read(folder)


@pytest.mark.parametrize(
    ("changes", "note", "shape"),
    [
        ({"times_s": [0.115, 0.125, 0.135]}, "Only the 2 that all have", (8, 2, 2)),
        ({"models": MODELS[:4]}, "no evidence for 'SSA_50'", (4, 2, 3)),
        ({"overrides": {"filter.highpass_hz": 1}}, "filter.highpass_hz is 0.1", (8, 2, 3)),
        ({"command": "fit"}, "causal filters", (8, 2, 3)),
        ({"excluded": "Too few epochs."}, "left out. Too few epochs.", (8, 1, 3)),
        ({"complete": False}, "only part of the recording", (8, 1, 3)),
    ],
)
def test_lesser_differences_are_handled_and_said(study, changes, note, shape):
    folder, add = study
    add(**changes)
    cohort = Cohort.read(folder)
    assert [note in line for line in cohort.notes] == [True]
    assert cohort.log_bayes_factor.shape == shape


def test_models_are_matched_by_name_and_a_missing_null_is_added(study):
    folder, add = study
    fit = add(models=MODELS[:0:-1])
    evidence = Cohort.read(folder).log_bayes_factor[:, 1]
    assert evidence[1:] == pytest.approx(fit.log_bayes_factor[::-1])
    assert Cohort.read(folder / "b").family_of[0] == "null"


def test_nobody_counts_twice(study):
    folder, add = study
    with pytest.raises(InputError, match="are one folder"):
        Cohort.read([folder, folder / "a"])
    add(inputs=[str(folder / "a.xdf")])
    with pytest.raises(InputError, match=r"both come from .*a\.xdf"):
        Cohort.read(folder)
    shutil.copytree(folder / "a", folder / "copy")
    with pytest.raises(InputError, match="very same evidence"):
        Cohort.read([folder / "a", folder / "copy"])


def test_failed_and_unfinished_participants_are_mentioned(study):
    folder, add = study
    add()
    (folder / "b" / "summary.json").unlink()
    write_summary(folder, {"failed": {"sub-07": "No markers."}})
    first, second = Cohort.read(folder).notes
    assert "sub-07 could not be fitted: No markers." in first
    assert "unfinished" in second


@pytest.mark.parametrize("keep", [0.0, 0.02, 0.5, 0.9])
def test_a_cut_table_is_refused_by_name(study, keep):
    path = study[0] / "a" / "evidence.tsv"
    path.write_bytes(path.read_bytes()[: int(keep * path.stat().st_size)])
    with pytest.raises(InputError, match=r"evidence\.tsv"):
        Cohort.read(study[0])


def test_stored_settings_apply_and_fitting_settings_cannot_be_changed_afterwards(tmp_path):
    stored = {"group.span_s": [0.11, 0.2], "evidence.merge_controls": True}
    write_participant(tmp_path / "a", 0, n_trials=60, overrides=stored)
    assert Cohort.read(tmp_path).family_of[:2] == ["control", "control"]

    cohort = Cohort.read(
        tmp_path, overrides=["evidence.score=bic", "evidence.merge_controls=false"]
    )
    assert cohort.times_s.tolist() == [0.115, 0.125]
    assert cohort.family_of[:2] == ["null", "DD"]
    assert cohort.settings.evidence.score == "scale-free"
    assert "had no effect here: evidence.score" in cohort.notes[0]


def test_a_table_says_who_is_who(study):
    folder, add = study
    add()
    table = folder / "who.csv"
    table.write_text("My study\n\nFolder;Participant;Condition\na;Ann;rest\nb;ann;task\n")
    cohort = Cohort.read([], participants=table)
    assert cohort.labels == ["Ann"]
    assert [one.session for one in cohort.results] == ["rest", "task"]

    table.write_text("folder,participant\na,Ann\n")
    with pytest.raises(InputError, match="does not list"):
        Cohort.read(folder, participants=table)


def test_the_command_explains_a_folder_with_no_results_and_writes_nothing(tmp_path):
    done = CliRunner().invoke(main, ["group", str(tmp_path), "--out", str(tmp_path / "out")])
    assert done.exit_code == 1
    assert "holds no participant's results" in done.stderr
    assert not any(tmp_path.iterdir())
