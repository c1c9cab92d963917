"""The window's look."""

import pyqtgraph as pg
from PyQt5.QtCore import Qt
from PyQt5.QtGui import QColor, QFont, QPalette
from PyQt5.QtWidgets import QApplication

from rtmmn.output.style import GRID, INK, MUTED

PAPER, DESK, ACCENT = "#ffffff", "#eef1f4", "#0072b2"
# For each tone, a colour for text and one for behind it. Words always say the same.
TONES = {
    "plain": (INK, PAPER),
    "good": ("#00684c", "#e2f4ee"),
    "info": ("#00568a", "#e3f0f8"),
    "warning": ("#7a4e00", "#fdf1d6"),
    "error": ("#a3260f", "#fce4de"),
}
OMITTED = TONES["error"][0]
CHANNEL_TONES = {"good": "good", "noisy": "warning", "flat": "warning", "marked bad": "error"}
TEXT_PX, SMALL_PX = 12, 11

STYLE_SHEET = f"""
QMainWindow::separator {{ background: {DESK}; width: 6px; height: 6px; }}
QDockWidget {{ border: 1px solid {MUTED}; }}
#paper, #title {{ background: {PAPER}; }}
#bar {{ background: {PAPER}; border-bottom: 1px solid {GRID}; }}
QPushButton, QToolButton, QComboBox, QLineEdit {{
    background: {PAPER}; border: 1px solid #c9d0d8; border-radius: 4px; padding: 3px 9px;
}}
QPushButton:hover, QToolButton:hover, QComboBox:hover {{ background: {DESK}; }}
QPushButton:focus, QLineEdit:focus, QComboBox:focus {{ border-color: {ACCENT}; }}
QPushButton:disabled, QLineEdit:disabled, QToolButton:disabled {{
    color: #a5aeb8; border-color: {GRID};
}}
QToolButton::menu-indicator {{ image: none; }}
#title QToolButton {{ border: none; color: {ACCENT}; padding: 2px 5px; }}
QTabBar {{ qproperty-drawBase: 0; }}
QTabBar::tab {{ color: {MUTED}; padding: 4px 11px; border: none; }}
QTabBar::tab:selected {{ color: {INK}; background: {PAPER}; border-bottom: 2px solid {ACCENT}; }}
#bar QTabBar::tab {{ padding: 9px 14px; }}
QPlainTextEdit, QListWidget, QScrollArea, QTableWidget {{ border: none; background: {PAPER}; }}
QListWidget::item {{ border-radius: 3px; padding: 1px 4px; }}
QListWidget::item:selected {{ background: {TONES["info"][1]}; color: {INK}; }}
QScrollBar:vertical {{ width: 8px; background: transparent; }}
QScrollBar::handle:vertical {{ background: #c9d0d8; border-radius: 4px; min-height: 24px; }}
QScrollBar::add-line, QScrollBar::sub-line {{ height: 0; }}
QScrollBar::add-page, QScrollBar::sub-page {{ background: none; }}
QProgressBar {{ border: none; background: {GRID}; }}
QProgressBar::chunk {{ background: {ACCENT}; }}
QToolTip {{ color: {INK}; background: {PAPER}; border: 1px solid {GRID}; padding: 4px; }}
"""


def font(size_px: int = TEXT_PX, *, bold: bool = False) -> QFont:
    chosen = QFont()
    chosen.setPixelSize(size_px)
    chosen.setBold(bold)
    return chosen


def application() -> QApplication:
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_EnableHighDpiScaling)
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_UseHighDpiPixmaps)
    QApplication.setHighDpiScaleFactorRoundingPolicy(
        Qt.HighDpiScaleFactorRoundingPolicy.PassThrough
    )
    app = QApplication(["rtmmn"])
    dress(app)
    return app


def dress(app: QApplication) -> None:
    """The same light look under any desktop theme, since the plots' colours assume it."""
    app.setStyle("Fusion")
    palette = QPalette(QColor(DESK))
    for role, colour in [
        (QPalette.ColorRole.Base, PAPER),
        (QPalette.ColorRole.Text, INK),
        (QPalette.ColorRole.PlaceholderText, MUTED),
        (QPalette.ColorRole.WindowText, INK),
        (QPalette.ColorRole.ButtonText, INK),
        (QPalette.ColorRole.Highlight, ACCENT),
    ]:
        palette.setColor(role, QColor(colour))
    app.setPalette(palette)
    app.setFont(font())
    app.setStyleSheet(STYLE_SHEET)
    pg.setConfigOptions(background=PAPER, foreground=MUTED, imageAxisOrder="row-major")
