"""The real engine and the real window in one process, stepped by hand."""

import pickle

from PyQt5.QtWidgets import QApplication, QLabel

import rtmmn
from rtmmn.log import Action
from rtmmn.session.core import Session
from rtmmn_apps.gui.feed import Feed
from rtmmn_apps.gui.window import Window
from tests.lab import CODES


class Desk(Session):
    def __init__(self, overrides=(), *, config=None, live=True, size=(1366, 768), **shortcuts):
        codes = {} if config else CODES
        settings = rtmmn.load_settings(config, overrides, **{**codes, **shortcuts})
        super().__init__(settings, out=None, save=False, kind="live" if live else "replay")
        self.is_live, self.sent = live, []
        self.feed = Feed(self)
        self.consumers.append(self.feed)
        self.window = Window(self.feed.setup(), self._obey)
        self.window.timer.stop()
        self.window.resize(*size)
        self.window.show()
        self.board = self.window.board

    def play(self, events):
        self._feed(events)
        self.draw()
        return self

    def draw(self):
        self.window.take(pickle.loads(pickle.dumps(self.feed.frame(whole=True))))
        self.settle()

    def settle(self):
        QApplication.processEvents()
        for _ in range(30):
            self.board.eeg.scope.advance()
        while self.window.redraw_next():
            QApplication.processEvents()

    def panel(self, name):
        self.board.docks[name].raise_()
        self.settle()
        return self.board.panels[name]

    def card(self, label):
        card = self.window.header.cards[label]
        return f"{card.headline.text()} | {card.detail.text()}"

    def texts(self):
        return [label.text() for label in self.window.findChildren(QLabel) if label.isVisible()]

    def close(self):
        self.window.run.stopping = True
        self.window.close()
        self.window.deleteLater()

    def _obey(self, command):
        self.sent.append(command)
        if isinstance(command, Action):
            self.monitor.feed(command)
