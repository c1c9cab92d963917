import json
import runpy
import shutil
from pathlib import Path

import h5py
import mne
import numpy as np
import pytest
from click.testing import CliRunner
from distributed import LocalCluster

import rtmmn
from rtmmn.errors import InputError
from rtmmn.offline.cohort import fit_cohort
from rtmmn.offline.loading.dataset import find_sessions
from rtmmn.output.folder import read_summary, read_table
from rtmmn.sources.simulated_head import cap
from rtmmn_apps.cli import main
from tests.offline.fit.made import CODES, oddball, record, saved

ARGUMENTS = ["--standard", "1", "--deviant", "2"]
ONE_MODEL = {**CODES, "models": ["DD"]}
SOURCE_M = np.array([0.05, 0.0, 0.06])


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Of a participant whose deviants excite one dipole in the right hemisphere."""
    home, names = tmp_path_factory.mktemp("fit"), list(cap(32))
    with mne.use_log_level("error"):
        info = mne.create_info(names, 100, "eeg").set_montage("colin27_1005")
        head = mne.make_sphere_model("auto", "auto", info)
        dipole = mne.Dipole([0], [SOURCE_M], [1e-8], [[0, 0, 1]], [1])
        field = mne.make_forward_dipole(dipole, head, info)[0]["sol"]["data"][:, 0]
    raw = record(
        oddball(), channels=names, topography=field / np.abs(field).max(), names=("1", "<b>2")
    )
    path = saved(raw, home / "a_raw.fif")
    done = run(
        *("fit", path, "--standard", "1", "--deviant", "<b>2", "--out", home / "out"),
        *("--set", "evidence.models=null,DD,SSA", "--set", "fit.save_epochs=true"),
    )
    assert done.exit_code == 0, done.output
    return home / "out"


def test_the_folder_has_the_promised_files_and_keys(folder):
    summary = read_summary(folder)
    assert (summary["format_version"], summary["n_trials"], summary["n_flagged"]) == (1, 200, 0)
    assert summary["detected_at_trial"] < 200
    assert summary["inputs"] == [str(folder.parent / "a_raw.fif")]
    promised = {
        "trials": ["trial", "onset", "marker", "condition", "status", "null", "DD", "SSA_3"],
        "erp": ["contrast", "time", "standard", "deviant", "difference", "standard_error"],
        "evidence": ["model", "family", "time", "log_bayes_factor"],
    }
    for name, columns in promised.items():
        assert list(read_table(folder / f"{name}.tsv"))[: len(columns)] == columns


@pytest.mark.filterwarnings("ignore:The inplace keyword")  # within MNE's reader of metadata
def test_tables_arrays_and_mne_objects_tell_one_story(folder):
    roi, erp = read_summary(folder)["roi"], read_table(folder / "erp.tsv")
    epochs = mne.read_epochs(folder / "trials-epo.fif")
    difference = mne.read_evokeds(folder / "differences-ave.fif", "<b>2")
    again = mne.combine_evoked(
        [epochs[role].average() for role in ("deviant", "standard")], [1, -1]
    )
    np.testing.assert_allclose(difference.data, again.data, atol=1e-11)
    assert 1e6 * difference.get_data(roi).mean(axis=0) == pytest.approx(erp.difference, abs=1e-4)
    slopes = read_table(folder / "evidence.tsv").query("model == 'DD'").slope
    with h5py.File(folder / "arrays.h5") as file:
        assert file.attrs["format_version"] == 1
        inside = np.isin(file["channels"].asstr()[:], roi)
        assert file["latencies/amplitudes"].shape == (200, 70, 32)
        assert file["latencies/slope"][1][:, inside].mean(axis=1) == pytest.approx(slopes, abs=1e-4)


def test_the_report_is_self_contained_and_states_the_methods(folder):
    page = (folder / "report.html").read_text()
    assert page.count("data:image/svg+xml") >= 8
    assert "zero phase (Hamming-windowed sinc; high-pass 0.1 Hz, low-pass 30 Hz)" in page
    assert "<b>2" not in page
    assert 'src="http' not in page


def test_the_example_finds_the_source(folder):
    example = Path(__file__).parents[3] / "examples" / "source_estimate.py"
    sources, places_m = runpy.run_path(str(example))["estimate_sources"](folder)
    source, time_s = sources.get_peak(vert_as_index=True)
    assert np.linalg.norm(places_m[source] - SOURCE_M) < 0.025
    assert time_s == pytest.approx(0.15, abs=0.021)


def test_a_fits_folder_is_an_input_and_is_never_overwritten(folder):
    steps = []
    again = rtmmn.fit(folder, progress=lambda share, _: steps.append(share))
    assert again.erp.difference.tolist() == read_table(folder / "erp.tsv").difference.tolist()
    assert steps == sorted(steps) != []
    refused = run("fit", folder, "--out", folder)
    assert refused.exit_code == 1
    assert "nothing is overwritten" in refused.stderr


def add_run(root, subject, run=1, seed=0, n=40):
    """The codes are in events.tsv alone."""
    raw, stem = record(oddball(n, seed), seed=seed), f"sub-{subject}_task-mmn_run-{run}"
    rows = [f"{note['onset']}\t0\t{note['description']}" for note in raw.annotations]
    path = saved(raw.set_annotations(None), root / f"sub-{subject}" / "eeg" / f"{stem}_eeg.fif")
    path.with_name(f"{stem}_events.tsv").write_text("\n".join(["onset\tduration\tvalue", *rows]))
    return path


@pytest.fixture
def root(tmp_path):
    add_run(tmp_path / "bids", "01", seed=1)
    add_run(tmp_path / "bids", "02", seed=2).write_bytes(b"not a recording")
    add_run(tmp_path / "bids", "03", seed=3)
    return tmp_path / "bids"


def test_a_cohort_resumes_reports_its_failures_and_never_mixes(root, tmp_path):
    out = tmp_path / "cohort"

    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit_cohort(root, out=out, n_jobs=1, progress=interrupt, **ONE_MODEL)
    assert list(read_summary(out)["failed"]) == ["sub-02", "sub-03"]
    written = (out / "sub-01" / "summary.json").stat().st_mtime_ns
    with pytest.raises(InputError, match=r"other settings: epochs\.reject_uv was 150"):
        fit_cohort(root, out=out, overrides={"epochs.reject_uv": 99}, **ONE_MODEL)

    done = run("fit", root, *ARGUMENTS, "--set", "evidence.models=DD", "--out", out, "--jobs", 2)
    assert done.exit_code == 1
    assert "2 of 3 fitted, 1 of them earlier" in done.stdout
    assert "sub-02: " in done.stderr
    assert list(read_summary(out)["failed"]) == ["sub-02"]
    assert read_table(out / "participants.tsv").status.tolist() == ["ok", "failed", "ok"]
    assert (out / "sub-01" / "summary.json").stat().st_mtime_ns == written
    assert read_summary(out / "sub-03")["participant"] == "sub-03"
    assert "of one participant" in run("fit", out / "sub-01", out / "sub-03").stderr

    events = next(root.glob("sub-01/eeg/*events.tsv"))
    events.write_text(events.read_text().replace("\t2\n", "\t1\n", 1))
    with pytest.raises(InputError, match="'sub-01' are not those that were fitted"):
        fit_cohort(root, out=out, **ONE_MODEL)


def test_dask_workers_give_the_local_result(root, tmp_path):
    shutil.rmtree(root / "sub-03")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=1, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **options
    ) as cluster:
        result = fit_cohort(
            root, out=tmp_path / "out", cluster=cluster.scheduler_address, **ONE_MODEL
        )
    local = rtmmn.fit(root.glob("sub-01/eeg/*.fif"), **ONE_MODEL).evidence
    remote = read_table(result.folder / "sub-01" / "evidence.tsv")
    assert remote.log_bayes_factor.tolist() == pytest.approx(local.log_bayes_factor.tolist())
    assert list(result.failed) == ["sub-02"]


def test_runs_are_found_in_order_and_nothing_ambiguous_is_joined(tmp_path):
    names = [
        *(f"sub-1/ses-a/eeg/sub-1_ses-a_task-mmn_run-{run}_eeg.vhdr" for run in (10, 2)),
        "sub-1/ses-a/eeg/sub-1_ses-a_task-mmn_run-2_eeg.eeg",
        "sub-1/ses-a/eeg/sub-1_ses-a_task-rest_eeg.edf",
        *(f"sub-1/ses-b/meg/sub-1_ses-b_task-mmn_split-0{part}_meg.fif" for part in (1, 2)),
        *(f"sub-2/eeg/sub-2_task-mmn_acq-{name}_eeg.set" for name in ("raw", "clean")),
    ]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "dataset_description.json").write_text(json.dumps({"Name": "x"}))
    assert "Choose one with --task" in run("fit", tmp_path, *ARGUMENTS).stderr
    assert "There are: 'mmn', 'rest'" in run("fit", tmp_path, *ARGUMENTS, "--task", "p3").stderr
    first, second, third = find_sessions(tmp_path, {"task": ["MMN"]})
    assert [path.name for path in first.runs] == [Path(name).name for name in names[1::-1]]
    assert (second.label, len(second.runs), second.problem) == ("sub-1_ses-b", 1, None)
    assert "may be copies" in third.problem
    assert [one.problem for one in find_sessions(tmp_path, {"acq": ["clean"]})] == [None]
