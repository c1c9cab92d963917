"""`rtmmn.replay` and `rtmmn.live`."""

from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from rtmmn.config.load import Config, load_settings
from rtmmn.log import Notice
from rtmmn.monitor.reports import Epoch, Heard, Trial
from rtmmn.session.consumers import Callbacks, Logger
from rtmmn.session.live import Live
from rtmmn.session.replay import Replay
from rtmmn.session.saving import Result
from rtmmn.sources.files import Paths, recording_paths, settings_for


def replay(
    paths: Paths,
    *,
    config: Config = None,
    overrides: Mapping[str, Any] | Iterable[str] = (),
    out: str | PathLike[str] | None = None,
    on_stimulus: Callable[[Heard], object] | None = None,
    on_epoch: Callable[[Epoch], object] | None = None,
    on_trial: Callable[[Trial], object] | None = None,
    on_notice: Callable[[Notice], object] | None = None,
    **shortcuts: Any,
) -> Result:
    """Run the monitor on one participant's recordings, at full speed.

    Parameters
    ----------
    paths : one file, or consecutive runs in order.
    config, overrides, shortcuts : as for `load_settings`, for instance `standard="1"`.
        A recording made by rtmmn brings its own settings, which these overrule.
    out : a results folder to write; by default nothing is written.
    on_stimulus, on_epoch, on_trial, on_notice : called with each report.
    """
    files = recording_paths(paths)
    settings = settings_for(
        files, lambda base: load_settings(config, overrides, base=base, **shortcuts)
    )
    session = Replay(files, settings, out=Path(out) if out else None, save=out is not None)
    session.consumers += [Logger(), Callbacks(on_stimulus, on_epoch, on_trial, on_notice)]
    try:
        return session.run()
    finally:
        if session.interrupted:  # a loop over participants must not go on with a partial result
            raise KeyboardInterrupt


def live(
    *,
    config: Config = None,
    overrides: Mapping[str, Any] | Iterable[str] = (),
    out: str | PathLike[str] | None = None,
    duration_s: float | None = None,
    finished: Callable[[], bool] | None = None,
    fieldtrip: str | None = None,
    publish: bool = False,
    on_stimulus: Callable[[Heard], object] | None = None,
    on_epoch: Callable[[Epoch], object] | None = None,
    on_trial: Callable[[Trial], object] | None = None,
    on_notice: Callable[[Notice], object] | None = None,
    **shortcuts: Any,
) -> Result:
    """Monitor and record until Ctrl-C, `duration_s`, or `finished()` returning True.

    The other parameters are those of `replay`, except that results are always written.
    Callbacks run on the engine's thread: a slow one delays trials, but never the recording.
    """
    settings = load_settings(config, overrides, **shortcuts)
    session = Live(
        settings,
        out=Path(out) if out else None,
        duration_s=duration_s,
        finished=finished,
        fieldtrip=fieldtrip,
        publish=publish,
    )
    session.consumers += [Logger(), Callbacks(on_stimulus, on_epoch, on_trial, on_notice)]
    return session.run()
