"""The README, the manual and the examples work as they are written."""

import json
import re
import runpy
import shlex
import shutil
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path
from threading import Event
from uuid import uuid4

import click
import mne
import numpy as np
import pandas as pd
import pylsl
import pytest
from click.testing import CliRunner

import rtmmn
from rtmmn.client import Client
from rtmmn.config.section import Section
from rtmmn.dcm import load_network
from rtmmn.eeg.paradigm import Paradigm
from rtmmn.output.recorder import Recorder
from rtmmn.output.report import Report
from rtmmn.sources.player import open_outlet
from rtmmn.sources.simulator import Traits, simulate
from rtmmn_apps.cli import COMMANDS, main
from rtmmn_apps.cli.options import settings_from
from tests.lab import RATE, START_S, Lab, Part, eeg_stream, marker_stream, texts

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
LABELS = ("Fz", "FCz", "Cz", "Pz", "F3", "F4", "C3", "C4", "T7", "T8", "M1", "M2")

# These run in real time or fit many DCMs. Each has tests of its own, so here it is only parsed.
PARSED = ("live", "demo", "play", "present", "dcm group", "dcm reproduce", "dcm validate")
# Added to the others, so that they need no window and little time.
FEW_SIMULATIONS = ("realisations=4", "groups=10", "sample_sizes=[4]", "trial_counts=[100]")
ADDED = {
    "replay": ["--no-gui"],
    "recover": [f"--set=recover.{setting}" for setting in FEW_SIMULATIONS],
}


def read(page):
    return page.read_text(encoding="utf-8")


def prose(page):
    return FENCED.sub("", read(page))


def blocks(language):
    return [
        pytest.param(found[2], id=f"{page.name}-{number}")
        for page in PAGES
        for number, found in enumerate(FENCED.finditer(read(page)), 1)
        if found[1] == language
    ]


def command_lines():
    scripts = "".join(block.values[0] for block in blocks("sh")).replace("\\\n", " ")
    lines = [shlex.split(line, comments=True) for line in scripts.splitlines()]
    return list(dict.fromkeys(shlex.join(line[1:]) for line in lines if line[:1] == ["rtmmn"]))


def find_command(words):
    """The command that the first words name, that name, and the other words."""
    command, depth = main, 0
    while isinstance(command, click.Group) and depth < len(words):
        command, depth = command.get_command(None, words[depth]), depth + 1
        assert command, f"There is no command {words[:depth]}."
    return command, " ".join(words[:depth]), words[depth:]


def write_participant(number):
    """One simulated run in each form that the manual reads, in the current folder."""
    sub, rng = f"sub-0{number}", np.random.default_rng(number)
    sequence = np.concatenate([[0] * n + [1] for n in rng.integers(2, 4, 40)])
    traits = Traits(channels=LABELS, effect=5, blinks_per_minute=0, seed=number)
    samples, onsets = simulate(sequence, traits)

    lab, times = Lab(), START_S + np.arange(len(samples)) / RATE
    lab.eeg = Part(eeg_stream(LABELS), times, samples.astype("f4"))
    lab.markers = Part(marker_stream(), times[onsets], texts(1 + sequence))
    lab.write(Path(f"{sub}.xdf"))
    shutil.copy(f"{sub}.xdf", f"run{number}.xdf")

    raw = mne.io.RawArray(1e-6 * samples.T, mne.create_info(list(LABELS), RATE, "eeg"))
    bids = Path("bids_root", sub, "eeg")
    bids.mkdir(parents=True)
    raw.save(bids / f"{sub}_task-MMN_eeg.fif")
    table = pd.DataFrame({"onset": onsets / RATE, "value": 80 - 10 * sequence})
    table.to_csv(bids / f"{sub}_task-MMN_events.tsv", sep="\t", index=False)
    table.assign(value=1 + sequence).to_csv(f"{sub}_events.tsv", sep="\t", index=False)

    raw.set_annotations(mne.Annotations(onsets / RATE, 0, (1 + sequence).astype(str)))
    raw.export(f"run{number}.vhdr", verbose="error")
    events, _ = mne.events_from_annotations(raw)
    epochs = mne.Epochs(raw, events, {"standard": 1, "deviant": 2}, -0.1, 0.6, preload=True)
    mne.write_evokeds(f"{sub}-ave.fif", epochs.average(by_event_type=True))
    return lab, raw, epochs


def record_live(lab, folder):
    """The folder that a live run of these streams would leave."""
    recorder = Recorder(Path("recording.xdf"), rtmmn.load_settings("lab.toml"), START_S, print)
    for event in lab.log():
        recorder.put(event)
    recorder.close()
    rtmmn.replay("recording.xdf", out=folder)
    shutil.move("recording.xdf", folder)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """A folder with every file that the manual names."""
    folder = tmp_path_factory.mktemp("originals")
    with chdir(folder), mne.use_log_level("error"), without_figures():
        write_participant(2)
        lab, raw, epochs = write_participant(1)
        raw.save("raw.fif")
        epochs.save("clean-epo.fif")
        Path("bids_root/dataset_description.json").write_text('{"Name": "Tones"}')
        Path("participants.tsv").write_text("participant_id\tage\nsub-01\t25\nsub-02\t40\n")
        Path("lab.toml").write_text('[paradigm]\nstandard = "1"\ndeviant = "2"\n')
        Path("tones.csv").write_text("frequency,intensity\n" + "700,70\n" * 9 + "750,70\n")
        rows = ["180\tstandard", *["80\tstandard"] * 4, "70\toddball", "90\tnoise"] * 5
        Path("events.tsv").write_text("\n".join(["value\ttrial_type", *rows]))
        shutil.copy("run1.xdf", "run.xdf")
        shutil.copy("sub-01-ave.fif", "grand-ave.fif")
        for sub in ("sub-01", "sub-02"):
            rtmmn.fit(folder / f"{sub}.xdf", config="lab.toml", out=f"fits/{sub}")
        record_live(lab, Path("results/sub-01"))
        for name in ("my-live-run", "RUN"):
            shutil.copytree("results/sub-01", f"rtmmn-results/{name}")
    return folder


@contextmanager
def without_figures():
    """Rendering them takes most of a small job's time, and the reports have their own tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Report, "figure", lambda *_, **__: None)
        yield


@pytest.fixture
def workspace(originals, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(originals, tmp_path / "work"))
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # a worker takes longer to start than the job
    with without_figures():
        yield Path()


@pytest.fixture
def monitor(tmp_path, monkeypatch):
    """A publishing monitor that asks any `Client` to stop after three trials."""
    name, over = f"docs-{uuid4().hex}", Event()
    monkeypatch.setattr("rtmmn.client.Client", partial(Client, name=name))
    monkeypatch.chdir(tmp_path)

    def amplify():
        outlet = open_outlet(eeg_stream(name=f"{name}-eeg", source_id=name))
        start_s, rng, n_sent = pylsl.local_clock(), np.random.default_rng(0), 0
        while not over.wait(0.05):
            while (stamp := start_s + n_sent / RATE) < pylsl.local_clock():
                outlet.push_sample(rng.normal(0, 4, 6), stamp)
                n_sent += 1

    with ThreadPoolExecutor() as pool:
        amplifier = pool.submit(amplify)
        running = pool.submit(
            rtmmn.live,
            config="oddball",
            overrides={"stop.max_trials": 3},
            eeg=f"{name}-eeg",
            markers=name,
            publish=True,
            finished=over.is_set,
            out=tmp_path / "monitored",
        )
        yield name
        over.set()
    amplifier.result()
    assert running.result().summary["stop"] == "trial_limit"


def test_every_command_has_an_example():
    assert {line.split()[0] for line in command_lines()} >= set(COMMANDS) - {"streams"}


@pytest.mark.parametrize("line", command_lines())
def test_command_lines_work(line, workspace):
    words = []
    for word in shlex.split(line):
        words += sorted(map(str, workspace.glob(word))) or [word] if "*" in word else [word]
    command, name, arguments = find_command(words)
    given = command.make_context(name, list(arguments)).params
    if name in PARSED and "--export" not in words:
        settings = settings_from(given)
        if settings.paradigm.codes:
            Paradigm(settings)
        if given.get("network"):
            load_network(given["network"])
        return

    if given.get("out"):  # another example may read what this one writes
        shutil.rmtree(given["out"], ignore_errors=True)
    before = set(workspace.rglob("*"))
    done = CliRunner().invoke(main, words + ADDED.get(name, []), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    assert name == "streams" or any(p.suffix == ".tsv" for p in set(workspace.rglob("*")) - before)


@pytest.mark.parametrize("code", blocks("python"))
def test_python_blocks_run(code, request):
    if "Client(" in code:
        request.getfixturevalue("monitor")

        def play(stimulus):
            time.sleep(0.5)
            assert pylsl.local_clock() < deadline_s, "The loop was never stopped."
            return pylsl.local_clock()

        deadline_s = pylsl.local_clock() + 120
        exec(code, {"play": play})
        return

    request.getfixturevalue("workspace")
    rng = np.random.default_rng(0)
    standard, deviant = mne.read_evokeds("sub-01-ave.fif", verbose="error")
    readers_own = {
        "rtmmn": rtmmn,
        "np": np,
        "play": lambda stimulus: rng.normal(-2 * stimulus),
        "epochs": mne.read_epochs("clean-epo.fif", verbose="error"),
        "standard": standard,
        "deviant": deviant,
        "sequence": np.tile([0, 0, 0, 1], 25),
        "amplitudes": rng.normal(size=100),
        "log_evidence": rng.normal(size=(3, 10)),
        "data": rng.normal(size=(2, 40, 8)),
        "times": np.arange(40) / 200,
        "lead_field": rng.normal(size=(5, 8, 3)),
    }
    exec(code, readers_own)


@pytest.mark.parametrize("text", blocks("toml"))
def test_toml_blocks_load(text, tmp_path):
    path = tmp_path / "example.toml"
    path.write_text(text, encoding="utf-8")
    if "sources" in tomllib.loads(text):
        assert load_network(path).families
    else:
        assert rtmmn.load_settings(path) != rtmmn.load_settings()


def setting_names(section, prefix=""):
    for name, value in section:
        yield prefix + name
        if isinstance(value, Section):
            yield from setting_names(value, f"{prefix}{name}.")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_the_prose_names_exists(page):
    settings = set(setting_names(rtmmn.load_settings()))
    sections = "|".join(name for name in settings if "." not in name)
    not_settings = {"dcm.fit", "dcm.reproduce", "dcm.validate", "design.choose", "design.observe"}
    for span in re.findall(r"`([^`]+)`", prose(page)):
        words = span.split()
        if words[0] == "rtmmn" and words[1:] and words[1].isalpha():
            command, _, arguments = find_command(words[1:])
            options = {option for parameter in command.params for option in parameter.opts}
            assert {word for word in arguments if word.startswith("--")} <= options, span
        for name in re.findall(rf"(?<![\w./-])((?:{sections})\.\w+)", span):
            assert name in settings | not_settings or re.search(r"\.(tsv|py|md|npz)$", name), span
        for name in re.findall(r"python -m benchmarks (\w+)", span):
            assert (ROOT / "benchmarks" / f"{name}.py").exists(), span
        for path in re.findall(r"(?<![\w/])(?:examples|scripts|configs|docs)/[\w./-]*", span):
            assert (ROOT / path).exists(), span


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_readme_links_to_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in read(PAGES[0])] == []


def test_the_settings_page_is_current():
    page = runpy.run_path(ROOT / "scripts" / "settings_page.py")["page"]
    assert read(ROOT / "docs" / "settings.md") == page(), "Run scripts/settings_page.py."


def run_example(name, monkeypatch, *arguments):
    monkeypatch.setattr("sys.argv", [name, *arguments])
    with mne.use_log_level("warning"):  # puts back the level that an example sets
        runpy.run_path(ROOT / "examples" / name, run_name="__main__")


def test_the_plain_script_follows_a_monitor_that_sends_the_documented_keys(
    monitor, monkeypatch, capsys
):
    inlets = {}
    for outlet in ("rtmmn-stimuli", "rtmmn-trials"):
        (found,) = pylsl.resolve_byprop("source_id", f"{outlet}:{monitor}", timeout=120)
        inlets[outlet] = pylsl.StreamInlet(found)
        inlets[outlet].open_stream(60)

    run_example("plain_script.py", monkeypatch, "200")
    assert capsys.readouterr().out.splitlines()[-1] == "The monitor asked to stop: trial_limit."
    log = read(next(Path().glob("markers_*.jsonl")))
    assert "advice" in {json.loads(line)["source"] for line in log.splitlines()}

    page = read(ROOT / "docs" / "closed-loop.md")
    for outlet, inlet in inlets.items():
        keys = re.search(rf"^\| `{outlet}` \|.*\| (.*) \|$", page, re.MULTILINE)[1]
        assert list(json.loads(inlet.pull_sample(60)[0][0])) == re.findall(r"\w+", keys)


@pytest.mark.usefixtures("workspace")
def test_the_source_estimate_peaks_at_a_simulated_response(monkeypatch, capsys):
    run_example("source_estimate.py", monkeypatch, "fits/sub-01")
    peak_ms = int(re.search(r"Peak at (\d+) ms", capsys.readouterr().out)[1])
    assert min(abs(peak_ms - 160), abs(peak_ms - 290)) < 50


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_examples_compile_and_are_in_the_manual(path):
    compile(read(path), path, "exec")
    assert any(f"examples/{path.name}" in read(page) for page in PAGES)
