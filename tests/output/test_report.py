import base64
import re
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

from rtmmn.output import style
from rtmmn.output.report import Report, shown

TYPED = r"<b>S 1</b> & $\nosuch$ {{ 7 * 7 }} 音"


def test_users_text_stays_text_in_the_page_and_its_figures(tmp_path):
    report = Report(TYPED, TYPED)
    for add in (report.section, report.heading, report.text, report.warning):
        add(TYPED)
    report.facts({TYPED: TYPED})
    report.code(TYPED, TYPED)
    report.table({TYPED: [TYPED]}, TYPED)
    figure, axes = style.new_figure()
    axes.semilogy([1, 1000])
    axes.set_xticks([0], [TYPED])
    axes.set_title(TYPED)
    report.figure(figure, TYPED)
    report.write(tmp_path / "report.html")

    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("&lt;b&gt;S 1&lt;/b&gt; &amp;") == page.count("{{ 7 * 7 }}") == 16
    assert all(link.startswith(("#", "data:")) for link in re.findall('(?:src|href)="(.*?)"', page))
    svg = ElementTree.fromstring(base64.b64decode(re.search('base64,(.*?)"', page)[1]))
    labels = [text.strip() for text in svg.itertext()]
    assert labels.count(TYPED) == 2
    assert "100" in labels


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.float32(0.12345), "0.123"),
        (-1234.4, "−1234"),
        (np.int64(12345), "12345"),
        (np.inf, "∞"),
        (np.nan, "n/a"),
        (None, "n/a"),
        (np.True_, "yes"),
        ("TP_inf", "TP_inf"),
    ],
)
def test_values_are_shown_plainly(value, text):
    assert shown(value) == text


def test_drawing_leaves_the_users_matplotlib_settings_alone():
    before = matplotlib.rcParams["font.size"], matplotlib.rcParams["text.parse_math"]
    Report("").figure(style.new_figure()[0])
    assert (matplotlib.rcParams["font.size"], matplotlib.rcParams["text.parse_math"]) == before


def test_the_window_can_have_the_colours_without_matplotlib():
    script = "import sys, rtmmn.output.style; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
