"""The dcm commands, from real files to results folders."""

import mne
import numpy as np
import pytest
from click.testing import CliRunner

from rtmmn import dcm
from rtmmn.config.load import load_settings
from rtmmn.dcm import simulate
from rtmmn.dcm.inputs import read_averages
from rtmmn.dcm.masses import neural_mass_on
from rtmmn.dcm.roster import design_matrix, find_participants
from rtmmn.errors import InputError
from rtmmn.output.folder import read_summary, read_table
from rtmmn_apps.cli import main

# Two sources fit several times faster than five.
SMALL = """
inputs = ["A1"]
forward = ["A1 -> IFG"]
backward = ["IFG -> A1"]
[sources]
A1 = [-42, -22, 7]
IFG = [46, 20, 8]
[families]
"<b>gain" = ["A1"]
forward = ["A1 -> IFG"]
"""
GAIN = "<b>gain"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    path = tmp_path_factory.mktemp("network") / "small.toml"
    path.write_text(SMALL)
    return path


@pytest.fixture(scope="module")
def mass(small):
    return neural_mass_on(dcm.load_network(small), "erp")


def averages(mass, seed=0, gain=0.3):
    rng = np.random.default_rng(seed)
    return simulate.noisy_averages(
        simulate.evoked_responses(mass, {GAIN: gain}, rng), (900, 300), rng
    )


def save(path, evokeds):
    mne.write_evokeds(path, evokeds, verbose="error")
    return path


def run(*arguments, fails=False):
    result = CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result.output


def test_fit_finds_the_modulation_and_writes_a_folder_that_can_be_refitted(mass, small, tmp_path):
    file = save(tmp_path / "one-ave.fif", averages(mass)[::-1])
    assert "Explained variance: 9" in run(
        "dcm", "fit", file, "--network", small, "--out", tmp_path / "a"
    )
    summary = read_summary(tmp_path / "a")
    assert summary["family_probability"][GAIN] > 0.99
    assert summary["family_probability"]["forward"] < 0.95
    assert summary["n_trials"] == {"standard": 900, "deviant": 300}
    parameters = read_table(tmp_path / "a" / "parameters.tsv").set_index("parameter")
    assert parameters.loc["effect A1", "mean"] == pytest.approx(0.3, abs=0.15)
    waves = read_table(tmp_path / "a" / "responses.tsv")
    explained = 1 - ((waves.observed - waves.predicted) ** 2).sum() / (waves.observed**2).sum()
    assert explained == pytest.approx(summary["explained_variance"])
    page = (tmp_path / "a" / "report.html").read_text(encoding="utf-8")
    assert page.count("data:image/svg") == 5
    assert GAIN not in page
    assert "Averaged mean" in page
    assert not summary["notes"]

    assert dcm.fit(tmp_path / "a").posterior.free_energy == pytest.approx(
        summary["free_energy"], abs=0.01
    )
    assert "not empty" in run("dcm", "fit", file, "--out", tmp_path / "a", fails=True)


def test_reference_order_and_bad_channels_do_not_change_the_fit(mass, small):
    clean = [evoked.drop_channels(["Pz", "C3"]) for evoked in averages(mass)]
    other = averages(mass)
    for evoked in other:
        evoked.reorder_channels(evoked.ch_names[::-1])
        evoked.data -= evoked.get_data(["P9", "P10"]).mean(axis=0)
        evoked.data[evoked.ch_names.index("Pz")] = 1e-3 * np.sin(np.arange(101))
    other[1].info["bads"] = ["Pz"]
    other[0].data[other[0].ch_names.index("C3"), 40] = np.nan
    first, second = (
        dcm.fit(each, overrides={"dcm.network": str(small)}) for each in (clean, other)
    )
    assert second.posterior.free_energy == pytest.approx(first.posterior.free_energy, abs=0.01)
    assert "'Pz'" in second.notes[0]
    assert "'C3'" in second.notes[1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda e: e.pick(["Fz", "Cz", "Pz", "Oz"]), "at least 8 good EEG channels"),
        (lambda e: e.rename_channels(lambda name: f"x{name}"), "needs electrode positions"),
        (lambda e: setattr(e, "comment", e.comment[:3]), "No average is called 'standard'"),
        (lambda e: e.crop(tmax=0.03), "Use longer epochs"),
    ],
)
def test_unfit_averages_are_refused_and_leave_no_folder(mass, tmp_path, change, message):
    evokeds = averages(mass)
    list(map(change, evokeds))
    file = save(tmp_path / "one-ave.fif", evokeds)
    assert message in run("dcm", "fit", file, "--out", tmp_path / "out", fails=True)
    assert not (tmp_path / "out").exists()


def test_a_cut_file_and_a_misspelt_bad_channel_are_refused(mass, tmp_path):
    file = save(tmp_path / "one-ave.fif", averages(mass))
    assert "no channel 'Fzz'" in run("dcm", "fit", file, "--set", "eeg.bad=Fzz", fails=True)
    file.write_bytes(file.read_bytes()[:20000])
    assert "damaged" in run("dcm", "fit", file, fails=True)


def test_conditions_are_chosen_by_whole_name_or_pattern(mass):
    standard, deviant = averages(mass)
    standard.comment, deviant.comment = "0.5 × non-target", "0.5 × Target"
    settings = load_settings(standard="*non-target", deviant="* target")
    assert read_averages([deviant, standard], settings)[0].n_trials.tolist() == [900, 300]
    by_place = load_settings(standard="@2", deviant="@1")
    assert read_averages([deviant, standard], by_place)[0].n_trials.tolist() == [900, 300]
    with pytest.raises(InputError, match="Name one of each"):
        read_averages([deviant, standard], load_settings(standard="*non*", deviant="*target"))


def test_a_results_folder_gives_the_averages_of_its_recording(mass, small, tmp_path):
    rng = np.random.default_rng(1)
    epochs = simulate.participant_epochs(mass, {GAIN: 0.5}, rng, (96, 24))
    raw = mne.io.RawArray(np.hstack(list(epochs.get_data())), epochs.info, verbose="error")
    onsets_s = (101 * np.arange(120) + 20) / 200
    raw.set_annotations(mne.Annotations(onsets_s, 0, epochs.events[:, 2].astype(str)))
    raw.save(tmp_path / "run_raw.fif", verbose="error")
    codes = "--standard", 1, "--deviant", 2
    run("replay", tmp_path / "run_raw.fif", *codes, "--no-gui", "--out", tmp_path / "run")

    result = dcm.fit(tmp_path / "run", "litvak", {"dcm.network": str(small)})
    assert result.family_probability[0] > 0.95
    (ours,) = read_averages([tmp_path / "run"], load_settings())
    expected = epochs["deviant"].average().crop(0).data.T
    assert (
        np.corrcoef(np.diff(ours.data_uv[1], 1, 0).ravel(), np.diff(expected, 1, 0).ravel())[0, 1]
        > 0.9
    )


def test_group_finds_the_mean_and_a_covariate_and_says_who_failed(mass, small, tmp_path):
    doses = [0, 1, 2, 3, 4, 5]
    for i, dose in enumerate(doses, 1):
        save(tmp_path / f"sub-0{i}-ave.fif", averages(mass, i, 0.1 + 0.12 * dose))
    save(tmp_path / "sub-07-ave.fif", [evoked.pick(["Cz"]) for evoked in averages(mass)])
    table = tmp_path / "people.csv"
    table.write_text("Study 3\n\nSubject;Dose\n" + "".join(f"{i + 1};{i},0\n" for i in doses[::-1]))
    out = tmp_path / "out"
    output = run(
        "dcm",
        "group",
        tmp_path,
        "--covariates",
        table,
        "--network",
        small,
        "--jobs",
        1,
        "--out",
        out,
    )
    assert "sub-07 is left out" in output
    families = read_table(out / "families.tsv").set_index(["column", "family"]).probability
    assert families["mean", GAIN] > 0.95
    assert families["Dose", GAIN] > 0.95
    effects = read_table(out / "parameters.tsv").set_index(["column", "parameter"])["mean"]
    assert effects["Dose", "effect A1"] == pytest.approx(0.12, abs=0.05)
    assert len(read_summary(out)["explained_variance"]) == 6


def test_the_published_group_scheme_runs_in_worker_processes(mass, small):
    settings = {"dcm.network": str(small), "dcm.noise": "published"}
    result = dcm.group([averages(mass, seed) for seed in range(3)], overrides=settings, n_jobs=2)
    assert result.family_probability[GAIN] > 0.95
    assert all(np.linalg.eigvalsh(e.posterior.covariance).min() > 0 for e in result.estimates)
    assert "very clean data" in result.cautions[0]


def test_nobody_counts_twice(mass, tmp_path):
    names = ["sub-01_ses-1", "sub-01_ses-2", "sub-02_ses-1", "sub-03_ses-1", "grand-average"]
    files = [save(tmp_path / f"{name}-ave.fif", averages(mass)) for name in names]
    roster = find_participants(tmp_path)
    assert {name: len(own) for name, own in roster.sources.items()} == {
        "sub-01": 2,
        "sub-02": 1,
        "sub-03": 1,
    }
    with pytest.raises(InputError, match="given twice"):
        find_participants([files[0], tmp_path])
    with pytest.raises(InputError, match="hold the same data"):
        dcm.group(files[1:], n_jobs=1)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,1\nb,2\nc,3", "exactly one row for each of 'd'"),
        ("a,1\nb,2\nc,3\nd,n/a", "has no x for 'd'"),
        ("a,1\nb,1\nc,1\nd,1", "constant"),
        ("a,old\nb,young\nc,middle\nd,old", "a number or one of two names"),
    ],
)
def test_wrong_covariates_are_refused(tmp_path, rows, message):
    (tmp_path / "t.csv").write_text("participant_id,x\n" + rows)
    with pytest.raises(InputError, match=message):
        design_matrix(list("abcd"), tmp_path / "t.csv")


def test_two_named_groups_become_a_centred_contrast(tmp_path):
    (tmp_path / "t.tsv").write_text(
        "participant_id\tgroup\na\tPatient\nb\tcontrol\nc\tpatient\nd\tpatient"
    )
    names, design = design_matrix(list("abcd"), tmp_path / "t.tsv")
    assert names == ["mean", "group: patient vs control"]
    assert design[:, 1].tolist() == [0.25, -0.75, 0.25, 0.25]


def test_reproduce_agrees_on_odd_and_even_trials_and_finds_nothing_in_the_null(
    mass, small, tmp_path
):
    rng = np.random.default_rng(2)
    for i in range(3):
        epochs = simulate.participant_epochs(mass, {GAIN: 0.4}, rng, (160, 60))
        epochs.save(tmp_path / f"p{i}-epo.fif", verbose="error")
    options = "--network", small, "--neural-mass", "erp", "--jobs", 1, "--set", "dcm.iterate=false"
    run("dcm", "reproduce", tmp_path, *options, "--out", tmp_path / "out")
    families = read_table(tmp_path / "out" / "families.tsv")
    null = families.partition == "null"
    assert families[~null & (families.family == GAIN)].probability.min() > 0.95
    assert families[null].probability.max() < 0.95
    assert len(read_table(tmp_path / "out" / "reproducibility.tsv")) == 6


def test_validate_scores_models_alike_by_full_fits_and_by_reduction(small, tmp_path):
    options = "--network", small, "--model", 2, "--model", 4, "--repeats", 1, "--jobs", 1
    run("dcm", "validate", *options, "--out", tmp_path)
    table = read_table(tmp_path / "validation.tsv")
    winners = table.loc[table.groupby(["generating", "method"]).probability_sparse_prior.idxmax()]
    assert winners.model.tolist() == winners.generating.tolist()
    close = table[table.generating == "none"].groupby("method").log_bayes_factor.agg(list)
    assert close["full fits"] == pytest.approx(close["reduction"], abs=1)
    outcomes = (
        read_table(tmp_path / "outcomes.tsv").set_index(["prior", "method"]).extra_modulations
    )
    assert (outcomes["sparse"] < outcomes["equal"]).all()


def test_real_vowel_averages_are_mostly_explained(data_dir):
    result = dcm.fit(data_dir / "vowel-mmn" / "grand-average_ses-1-ave.fif")
    assert result.explained_variance > 0.6
    assert result.model_probability[-1] < 0.05  # the model with no modulation


def test_a_difference_that_the_network_cannot_make_is_not_reported_as_none(mass, small):
    standard, deviant = averages(mass, gain=0)
    ripple = np.sin(2 * np.pi * 25 * deviant.times)
    deviant.data += 3e-6 * np.outer(np.linspace(-1, 1, len(deviant.data)), ripple)
    result = dcm.fit([standard, deviant], overrides={"dcm.network": str(small)})
    assert result.family_probability.max() < 0.95
    assert "do not show that nothing is modulated" in result.notes[-1]
