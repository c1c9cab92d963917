"""The window's process. Its exit status is 0 only if the operator closed it."""

import os
import sys
import traceback
from contextlib import suppress
from queue import SimpleQueue
from types import TracebackType
from typing import Any

from rtmmn.log import Notice
from rtmmn_apps.gui.frames import Ready
from rtmmn_apps.gui.pipes import join_parent


def main() -> None:
    inbox: SimpleQueue[Any] = SimpleQueue()
    pipe = join_parent(inbox.put)

    from pyqtgraph.util.garbage_collector import GarbageCollector

    from rtmmn_apps.gui.theme import application
    from rtmmn_apps.gui.window import Window

    app = application()
    # Qt crashes if a widget is freed by another thread, as Python's own collector might do.
    _collector = GarbageCollector()
    window = Window(inbox.get(), pipe.send)
    reported: set[str] = set()

    def take_frame() -> None:
        if not inbox.empty():
            frame = inbox.get()
            if frame.errors is None:
                pipe.send(Ready())
            window.take(frame)

    def report(kind: type, error: BaseException, trace: TracebackType | None) -> None:
        """PyQt would abort, but the other panels are still of use."""
        place = "".join(f" in {f.name}, line {f.lineno}" for f in traceback.extract_tb(trace)[-1:])
        if place not in reported:
            reported.add(place)
            text = f"Part of the window failed and may be out of date ({error!r}{place})."
            with suppress(OSError):
                pipe.send(Notice("error", "window", text))

    window.timer.timeout.connect(take_frame)
    window.show()
    sys.excepthook = report
    pipe.send(Ready())
    os._exit(app.exec())


if __name__ == "__main__":
    try:
        main()
    except Exception:
        traceback.print_exc()
        os._exit(1)  # shutting down in order would hang on the thread that reads the pipe
