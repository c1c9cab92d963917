"""Running a session from the command line, with the window or without."""

import gc
from collections.abc import Callable, Mapping
from typing import Any

from rtmmn.config.settings import Settings
from rtmmn.session.core import Session
from rtmmn.session.live import Live
from rtmmn_apps.cli.terminal import Terminal


def run_session(session: Session, options: Mapping[str, Any]) -> None:
    terminal = Terminal()
    session.consumers.append(terminal)
    if not options.get("no_gui"):
        from rtmmn_apps.gui.link import open_window

        # After a set duration nobody is expected to be there to close it.
        window = open_window(session, stay_open=options.get("duration") is None)
        if window:
            session.consumers.append(window)
    gc.freeze()  # or each full collection would walk every imported library, and delay a trial
    session.run()


def run_live(
    settings: Settings,
    options: Mapping[str, Any],
    *,
    kind: str = "live",
    finished: Callable[[], bool] | None = None,
) -> None:
    session = Live(
        settings,
        out=options.get("out"),
        duration_s=options.get("duration"),
        finished=finished,
        fieldtrip=options.get("fieldtrip"),
        publish=options.get("publish", False),
        kind=kind,
    )
    run_session(session, options)
