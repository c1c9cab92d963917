"""Independent jobs on many cores, or on a dask cluster."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from joblib import Parallel, cpu_count, delayed, parallel_config
from threadpoolctl import threadpool_limits

from rtmmn.errors import InputError

Item = TypeVar("Item")
Value = TypeVar("Value")
Progress = Callable[[int, int], object]  # is told how many are done, and of how many

CONNECT_S = 10
CRASHED = "Its worker process died, perhaps for lack of memory."


@dataclass(frozen=True)
class Outcome(Generic[Value]):
    """What became of `items[index]`: a value, or else an error."""

    index: int
    value: Value | None = None
    error: str | None = None  # one message for the user
    trace: str = ""  # the traceback, where the error was not about the input


def run_each(
    job: Callable[[Item], Value],
    items: Sequence[Item],
    *,
    n_jobs: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Iterator[Outcome[Value]]:
    """Yield the outcome of `job(item)` for every item, in the order in which they finish.

    An item that fails does not stop the others.

    Parameters
    ----------
    n_jobs : local processes, by default one per core. With 1, or one item, none is started.
    cluster : the address of a dask scheduler, whose workers then do the work.
    """
    with ExitStack() as stack:
        if cluster:
            outcomes = _on_cluster(job, items, stack.enter_context(_connect(cluster)))
        elif (n_workers := min(n_jobs or cpu_count(), len(items))) > 1:
            outcomes = _in_processes(job, items, n_workers)
        else:
            outcomes = (_attempt(job, index, item) for index, item in enumerate(items))
        stack.enter_context(closing(outcomes))
        if progress:
            progress(0, len(items))
        for done, outcome in enumerate(outcomes, 1):
            if progress:
                progress(done, len(items))
            yield outcome


@dataclass(frozen=True)
class Workers:
    """Where a cohort's jobs run."""

    n_jobs: int | None = None
    cluster: str | None = None
    progress: Progress | None = None

    def attempt(self, job: Callable[..., Any], arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        """The outcome of `job(*each)`, in order."""
        outcomes = run_each(
            _call,
            [(job, each) for each in arguments],
            n_jobs=self.n_jobs,
            cluster=self.cluster,
            progress=self.progress,
        )
        return sorted(outcomes, key=lambda outcome: outcome.index)

    def map(self, job: Callable[..., Any], arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        outcomes = self.attempt(job, arguments)
        for outcome in outcomes:
            if outcome.error:
                raise RuntimeError(outcome.trace) if outcome.trace else InputError(outcome.error)
        return [outcome.value for outcome in outcomes]


def _call(item: tuple[Callable[..., Any], tuple[Any, ...]]) -> Any:
    return item[0](*item[1])


def _attempt(job: Callable[[Item], Value], index: int, item: Item) -> Outcome[Value]:
    try:
        return Outcome(index, job(item))
    except (InputError, OSError) as error:
        return Outcome(index, error=str(error))
    except Exception as error:
        return Outcome(
            index, error=f"{type(error).__name__}: {error}", trace=traceback.format_exc()
        )


def _in_worker(job: Callable[[Item], Value], index: int, item: Item) -> Outcome[Value]:
    with threadpool_limits(1):
        return _attempt(job, index, item)


def _dispatch(job: Callable[..., Any], items: dict[int, Any], **backend: Any) -> Any:
    with parallel_config(**backend):
        parallel = Parallel(return_as="generator_unordered", batch_size=1)
    return parallel(delayed(_in_worker)(job, index, item) for index, item in items.items())


def _surviving(
    job: Callable[..., Any], items: Sequence[Any], crash: type[BaseException], **backend: Any
) -> Any:
    """A dead worker takes joblib's whole batch with it, so the rest then run one by one."""
    left = dict(enumerate(items))
    try:
        for outcome in _dispatch(job, left.copy(), **backend):
            del left[outcome.index]
            yield outcome
    except crash:
        for index, item in left.items():
            try:
                yield from _dispatch(job, {index: item}, **backend)
            except crash:
                yield Outcome(index, error=CRASHED)


def _in_processes(job: Callable[..., Any], items: Sequence[Any], n_workers: int) -> Any:
    return _surviving(
        job, items, BrokenExecutor, backend="loky", n_jobs=n_workers, inner_max_num_threads=1
    )


def _on_cluster(job: Callable[..., Any], items: Sequence[Any], client: Any) -> Any:
    from distributed import KilledWorker

    return _surviving(job, items, KilledWorker, backend="dask", n_jobs=-1, client=client)


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("A cluster needs dask. Install it with: pip install distributed") from None
    try:
        return Client(address, timeout=CONNECT_S)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No dask scheduler answers at {address!r} ({error}). "
            "Give the address that `dask scheduler` prints, such as tcp://127.0.0.1:8786."
        ) from None
