"""The streams' health, and what is done to the signal."""

import math

from PyQt5.QtWidgets import QFormLayout, QScrollArea, QWidget

from rtmmn.output.style import MUTED
from rtmmn_apps.gui.panels.base import Panel
from rtmmn_apps.gui.theme import SMALL_PX
from rtmmn_apps.gui.widgets import Text

ROWS = ("EEG", "Rate", "Gaps", "Markers", "Received", "Flagged", "Filter", "Reference", "ROI")


class StreamsPanel(Panel):
    name, title = "Streams", "Stream health"
    follows = ("health",)

    def build(self) -> list[QWidget]:
        sheet, area = QWidget(), QScrollArea()
        sheet.setObjectName("paper")
        form = QFormLayout(sheet)
        form.setContentsMargins(0, 0, 0, 0)
        form.setVerticalSpacing(1)
        self.rows = {name: Text(size_px=SMALL_PX, lines=1) for name in ROWS}
        for name, text in self.rows.items():
            form.addRow(Text(name, size_px=SMALL_PX, colour=MUTED), text)
        form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        area.setWidget(sheet)
        area.setWidgetResizable(True)
        return [area]

    def draw(self) -> str | None:
        run, health, layout = self.run, self.run.health, self.run.layout
        if not (health and health.streams):
            return "No stream is connected"
        settings = run.setup.settings
        trigger = settings.markers.trigger_channel
        flagged = run.snapshot.flagged if run.snapshot else {}
        band = settings.filter
        notch = ", ".join(f"{hz:g}" for hz in band.notch_hz)
        said = {
            "EEG": health.streams.get("eeg", "not connected"),
            "Gaps": f"{health.n_gaps}, {health.missing_s:.2f} s in all"
            if health.n_gaps
            else "none",
            "Markers": health.streams.get("markers", f"channel {trigger}" if trigger else "–"),
            "Received": f"{health.n_markers:,} markers, {health.n_unrelated_markers:,} unrelated",
            "Flagged": ", ".join(f"{n} {why.replace('_', ' ')}" for why, n in flagged.items()),
            "Filter": f"{band.highpass_hz:g} to {band.lowpass_hz or math.inf:g} Hz"
            + (f", notch at {notch} Hz" if notch else ""),
            "Reference": ", ".join(settings.eeg.reference),
        }
        if layout:
            said["ROI"] = ", ".join(layout.names[channel] for channel in layout.roi)
            said["Rate"] = f"{layout.rate_hz:g} Hz"
            if health.true_rate_hz > 0:
                said["Rate"] += f", measured {health.true_rate_hz:.2f} Hz"
            if health.jitter_s >= 0:
                said["Rate"] += f", jitter {1e3 * health.jitter_s:.1f} ms"
        for name, text in self.rows.items():
            text.say(said.get(name) or "none")
        return None
