"""The monitor. It has no threads, no clock and no I/O, so a replay repeats a live run."""

import math
from collections import deque
from collections.abc import Callable, Iterable

import numpy as np

from rtmmn.config.settings import Settings
from rtmmn.design.adaptive import AdaptiveDesign
from rtmmn.eeg.channels import Layout
from rtmmn.eeg.paradigm import Stimulus, as_stimuli
from rtmmn.evidence.detector import THRESHOLD
from rtmmn.log import Action, Event, NewRun, Notice, Tick
from rtmmn.models.bank import Bank
from rtmmn.models.catalogue import choose_models
from rtmmn.models.kalman.learner import trackers_in
from rtmmn.models.kalman.readings import Omission
from rtmmn.monitor.analysis import Analysis
from rtmmn.monitor.epocher import SIZE_PROBLEMS, Epocher
from rtmmn.monitor.intake import Block, Intake, Placed, Taken
from rtmmn.monitor.reports import Epoch, Health, Heard, Report, Signal, Snapshot, Trial

TRANSPORT_S = 0.1


class Monitor:
    """Consumes the ordered log, and calls `report` with each result the moment it is known."""

    def __init__(self, settings: Settings, report: Callable[[Report], object]) -> None:
        self.settings, self._report = settings, report
        self.intake = Intake(settings)
        self.models = choose_models(settings.evidence.models)
        self._fresh_bank = self.bank = Bank.start(self.models, self.intake.paradigm.world)
        self.analysis = Analysis(settings, self.intake.paradigm, self.models)
        self._design = AdaptiveDesign.from_settings(settings) if settings.design.advise else None
        self._epocher: Epocher | None = None
        self._heard: deque[Heard] = deque()  # the trials whose epochs are to come
        self._now_s = self._marker_lag_s = self._omitted_s = math.nan
        self._n_heard = 0
        self._problems: dict[str, Notice] = {}
        if self._design:
            self._design.prepare()

    def feed(self, event: Event) -> None:
        if isinstance(event, Notice):
            self.notice(event)
        elif isinstance(event, Action):
            self._act(event)
        else:
            self._take(self.intake.feed(event))
            if isinstance(event, Tick):
                self._tick(event.now_s)
            elif isinstance(event, NewRun) and self._epocher:
                self._epocher.start_run()

    def finish(self) -> None:
        """Flag the trials that still wait for their epochs."""
        self._take(self.intake.finish())
        self._take(self.intake.markers.unheard_codes())
        flagged = self.analysis.flagged
        if 2 * flagged.total() > self.analysis.n_trials:
            status, n = flagged.most_common(1)[0]
            text = f"{flagged.total()} of {self.analysis.n_trials} trials are flagged"
            self.notice(Notice("warning", "flagged", f"{text}, {n} of them as {status}."))

    def problem(self) -> str | None:
        """After `finish`: why the run gave no result that can be trusted, if so."""
        flagged = self.analysis.flagged
        n_clean = self.analysis.n_trials - flagged.total()
        size = None
        if flagged["implausible_unit"] > n_clean:
            size = SIZE_PROBLEMS["too small"]
        elif "size" in self._problems and not n_clean:
            size = self._problems["size"].text
        return " ".join(filter(None, [self.intake.problem(), size])) or None

    def notice(self, notice: Notice) -> None:
        self._problems.pop(notice.topic, None)
        if notice.level != "info":
            self._problems[notice.topic] = notice
        self._report(notice)

    def snapshot(self) -> Snapshot:
        return self.analysis.snapshot()

    def health(self) -> Health:
        intake, epocher = self.intake, self._epocher
        quality = epocher.watch.latest if epocher else None
        clock = intake.eeg.clock if intake.eeg else None
        good, eeg_s = None, 0.0
        if epocher and quality and intake.layout:
            good = quality.good(intake.layout, epocher.marked_bad)
            eeg_s = max(0.0, intake.timeline.latest_s - intake.timeline.first_s)
        return Health(
            quality=quality,
            marked_bad=epocher.marked_bad if epocher else None,
            good=good,
            eeg_s=eeg_s,
            true_rate_hz=1 / clock.period_s if clock else math.nan,
            jitter_s=clock.jitter_s if clock else math.nan,
            n_gaps=intake.n_gaps,
            missing_s=intake.missing_s,
            n_markers=intake.markers.seen.total(),
            n_unrelated_markers=intake.markers.n_unrelated,
            streams={slot: str(stream) for slot, stream in intake.streams.items()},
            problems=tuple(self._problems.values()),
        )

    def _take(self, items: Iterable[Taken]) -> None:
        for item in items:
            if isinstance(item, Block):
                self._block(item)
            elif isinstance(item, Stimulus):
                self._hear(item)
            elif isinstance(item, Placed):
                self._close(item)
            elif isinstance(item, Layout):
                grid, length = self.intake.grid, self.intake.timeline.length
                self._epocher = Epocher(self.settings, item, grid, length)
                self.analysis.attach(item, grid)
                self._report(item)
            else:
                self.notice(item)

    def _block(self, block: Block) -> None:
        assert self._epocher is not None
        filtered = self._epocher.filter(block)
        self._report(Signal(block.times, filtered))
        for notice in self._epocher.judge(block, filtered):
            self.notice(notice)

    def _hear(self, stimulus: Stimulus) -> None:
        self._n_heard += 1
        known = self.bank.failures
        bank = self._fresh_bank if stimulus.fresh else self.bank
        values, self.bank = bank.hear(as_stimuli([stimulus]), keep_going=True)
        trackers = trackers_in(self.bank.learners)
        reading = trackers.reading if trackers else None
        advice = None
        if self._design:
            if stimulus.fresh:
                self._design.start_run()
            self._design.hear(int(stimulus.role == "deviant"))
            advice = self._design.advice()
        heard = Heard(
            trial=self._n_heard,
            stimulus=stimulus,
            values=values[0],
            kalman=reading,
            advice=advice,
            stop=self.analysis.stop,
        )
        self._heard.append(heard)
        self._report(heard)
        self._marker_lag_s = self._now_s - stimulus.stamp_s
        self._omitted(reading.omission if reading else None)
        if self._n_heard == 1 and stimulus.role == "context" and self.intake.paradigm.awaits_block:
            text = "Stimuli came before any block marker, so they have no role and are not scored."
            self.notice(Notice("warning", "blocks", text))
        for failure in set(self.bank.failures) - set(known):
            text = f"A model failed and is left out from trial {self._n_heard} on: {failure}"
            self.notice(Notice("error", f"model {failure}", text))
        if self._design:
            self._design.prepare()

    def _tick(self, now_s: float) -> None:
        self._now_s = now_s
        if trackers := trackers_in(self.bank.learners):
            # Allow for a marker that takes as long to arrive as the last one did.
            now_for_markers_s = now_s - self._marker_lag_s - TRANSPORT_S
            if not math.isnan(now_for_markers_s):
                self._omitted(trackers.omission(now_for_markers_s))

    def _omitted(self, omission: Omission | None) -> None:
        if omission and omission.expected_s != self._omitted_s:
            self._omitted_s = omission.expected_s
            self._report(omission)

    def _close(self, placed: Placed) -> None:
        analysis, stimulus, layout = self.analysis, placed.stimulus, self.intake.layout
        trial, status, epoch = analysis.n_trials + 1, placed.place.status, None
        bad_channels: tuple[str, ...] = ()
        culprit = None
        if self._epocher and layout and placed.place.sample is not None:
            epoch = self._epocher.cut(placed.place.sample)
            status = epoch.status
            bad_channels = tuple(layout.names[i] for i in np.flatnonzero(~epoch.good))
            culprit = None if epoch.culprit is None else layout.names[epoch.culprit]
        samples = epoch.samples if epoch else None
        self._report(Epoch(trial=trial, stimulus=stimulus, status=status, samples=samples))

        heard = self._heard.popleft()
        amplitude = analysis.add(stimulus, heard.values, status, epoch)
        self._report(
            Trial(
                trial=trial,
                run=max(self.intake.n_runs, 1),
                onset_s=placed.onset_s,
                stimulus=stimulus,
                status=status,
                values=heard.values,
                kalman_source=heard.kalman.source if heard.kalman else None,
                amplitude=amplitude,
                log_bayes_factor=analysis.log_bayes_factor,
                detected=analysis.detected_at_trial is not None,
                families=analysis.families,
                stop=analysis.stop,
                bad_channels=bad_channels,
                artefact_channel=culprit,
            )
        )
        analysis.catch_up()
        if analysis.detected_at_trial == trial:
            text = f"Deviants and standards differ, since trial {trial}"
            self.notice(Notice("info", "verdict", f"{text} (Bayes factor above {THRESHOLD})."))
        if analysis.stop and analysis.stopped_at_trial == trial:
            reason = analysis.stop.replace("_", " ")
            self.notice(Notice("info", "stop", f"Stopping rule met at trial {trial}: {reason}."))
        if self._design:
            self._design.observe(trial, amplitude)
            self._design.prepare()

    def _act(self, action: Action) -> None:
        trial = self.analysis.n_trials + 1
        if action.kind == "note":
            self.notice(Notice("info", "note", f"Note before trial {trial}: {action.text}"))
        elif self._epocher and self._epocher.mark(action.text, bad=action.kind == "bad"):
            text = f"Channel {action.text} is marked {action.kind} from trial {trial} on."
            self.notice(Notice("info", "operator", text))
