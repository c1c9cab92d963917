"""Seeded stimulus sequences. The paradigm gives the codes, and `present` the rule and timing."""

import random
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, repeat
from typing import NamedTuple

from rtmmn.config.present import BlockRule
from rtmmn.config.settings import Settings
from rtmmn.design.limits import Limits, Tally
from rtmmn.eeg.codes import canonical
from rtmmn.eeg.paradigm import Paradigm, Stimulus
from rtmmn.errors import InputError, did_you_mean

# An oddball's deviant types are dealt from a pack with this many of each, so that their counts
# stay level and yet the next type cannot be told from the last.
COPIES_PER_PACK = 10


class Event(NamedTuple):
    onset_s: float  # from the first stimulus
    marker: str
    starts_block: bool = False  # a block marker, which has no sound


class Cast(NamedTuple):
    """The markers to send for each role, in one block."""

    standard: list[str]
    deviant: list[str]
    context: list[str]


def generate(
    settings: Settings, *, seed: int | None = None, n_trials: int | None = None
) -> list[Event]:
    """Every marker of one run. `seed` and `n_trials` overrule those of `settings.present`."""
    present = settings.present
    Paradigm(settings)  # refuses codes that the monitor would refuse
    rng = random.Random(present.seed if seed is None else seed)
    order = _order(settings)
    if present.shuffle_blocks:
        rng.shuffle(order)
    each, extra = divmod(present.trials if n_trials is None else n_trials, len(order))
    if not each:
        raise InputError(f"There are fewer trials than the {len(order)} blocks. Ask for more.")

    events, onset_s = [], 0.0
    for number, block in enumerate(order):
        if block is not None:
            # Ahead of the first tone, so that sorting by time cannot put it second.
            events.append(Event(round(onset_s - present.interval_s / 2, 6), _sent(block), True))
        for marker in islice(_markers(settings, block, rng), each + (number < extra)):
            events.append(Event(round(onset_s, 6), marker))
            onset_s += present.interval_s + present.jitter_s * rng.random()
        onset_s += present.pause_s
    return events


def interpret(paradigm: Paradigm, events: Iterable[Event]) -> list[Stimulus]:
    """The stimuli, with their roles, blocks and contrasts, as the monitor will read them."""
    read = (paradigm.read(event.marker, event.onset_s) for event in events)
    return [stimulus for stimulus in read if stimulus is not None]


def limits_of(settings: Settings) -> Limits:
    design = settings.design
    return Limits(design.deviant_rate, design.min_standards, design.max_standards)


def adaptive_markers(settings: Settings) -> tuple[str, str]:
    """The markers of the standard and the deviant between which an adaptive run chooses."""
    cast, paradigm = _cast(settings, None), settings.paradigm
    plain = settings.present.rule in (None, "oddball") and not (paradigm.blocks or paradigm.roving)
    if not plain or len(cast.standard) != 1 or len(cast.deviant) != 1:
        raise InputError(
            "An adaptive run chooses between one standard and one deviant, with no blocks. "
            "Use --config oddball, or leave out --adaptive."
        )
    return cast.standard[0], cast.deviant[0]


def _sent(code: str) -> str:
    """A marker that matches the code, which may be a pattern."""
    return code.replace("*", "")


def _order(settings: Settings) -> list[str | None]:
    known = {canonical(code): code for code in settings.paradigm.blocks}
    for key in ("order", "blocks"):
        for code in getattr(settings.present, key):
            if canonical(code) not in known:
                raise InputError(
                    f"present.{key} names the block {code!r}, which paradigm.blocks does not "
                    f"list. {did_you_mean(code, known.values())}"
                )
    return [known[canonical(code)] for code in settings.present.order or known] or [None]


def _cast(settings: Settings, block: str | None) -> Cast:
    tables = [settings.paradigm, *([] if block is None else [settings.paradigm.blocks[block]])]
    roles = {
        canonical(code): (role, _sent(code))
        for table in tables
        for role in Cast._fields
        for code in getattr(table, role)
    }
    return Cast(*([code for has, code in roles.values() if has == role] for role in Cast._fields))


def _markers(settings: Settings, block: str | None, rng: random.Random) -> Iterator[str]:
    """One block's markers, without end."""
    present, cast = settings.present, _cast(settings, block)
    rules = {canonical(code): own for code, own in present.blocks.items()}
    own = BlockRule() if block is None else rules.get(canonical(block), BlockRule())
    roving = list({canonical(code): _sent(code) for code in settings.paradigm.roving}.values())
    rule = own.rule or present.rule or ("roving" if roving else "oddball")

    def need(codes: Sequence[str], what: str, fewest: int, most: float = float("inf")) -> None:
        if not fewest <= len(codes) <= most:
            where = "the paradigm" if block is None else f"block {block!r}"
            raise InputError(
                f"The {rule} rule needs {'exactly' if fewest == most else 'at least'} {fewest} "
                f"{what}, and {where} has {len(codes)}. Change the codes or present.rule."
            )

    if rule == "roving":
        need(roving, "roving codes", 2)
        return _roving(roving, *present.train_lengths, rng)
    if rule == "equiprobable":
        need([*chain(*cast)], "codes", 3)
        return _rounds([*chain(*cast)], rng)
    need(cast.standard, "standard code", 1, 1)
    if rule == "markov":
        need(cast.deviant, "deviant code", 1, 1)
        return _markov(cast.standard + cast.deviant, own.switch or present.switch, rng)
    if rule == "multi-feature":
        need(cast.deviant, "deviant codes", 2)
        runs, deviants = repeat(1), _rounds(cast.deviant, rng)
        return _oddball(cast.standard[0], deviants, runs, present.opening_standards)
    need(cast.deviant, "deviant code", 1)
    deviants = _packs(cast.deviant * COPIES_PER_PACK, rng)
    lengths = _run_lengths(limits_of(settings), rng)
    return _oddball(cast.standard[0], deviants, lengths, present.opening_standards)


def _oddball(
    standard: str, deviants: Iterator[str], runs: Iterator[int], opening: int
) -> Iterator[str]:
    for run, deviant in zip(chain([max(opening, next(runs))], runs), deviants, strict=True):
        yield from repeat(standard, run)
        yield deviant


def _run_lengths(limits: Limits, rng: random.Random) -> Iterator[int]:
    tally = Tally()
    while True:
        length = limits.draw_run(tally, rng)
        tally = limits.after_run(tally, length)
        yield length


def _packs(codes: list[str], rng: random.Random) -> Iterator[str]:
    while True:
        yield from rng.sample(codes, len(codes))


def _rounds(codes: list[str], rng: random.Random) -> Iterator[str]:
    """Each code once per round, and never the same one twice running."""
    last = None
    while True:
        shuffled = rng.sample(codes, len(codes))
        if shuffled[0] != last:
            yield from shuffled
            last = shuffled[-1]


def _roving(codes: list[str], shortest: int, longest: int, rng: random.Random) -> Iterator[str]:
    code = None
    while True:
        code = rng.choice([other for other in codes if other != code])
        yield from repeat(code, rng.randint(shortest, longest))


def _markov(codes: list[str], switch: tuple[float, float], rng: random.Random) -> Iterator[str]:
    # The first stimulus comes from the stationary distribution.
    state = int(rng.random() * sum(switch) < switch[0])
    while True:
        yield codes[state]
        state ^= rng.random() < switch[state]
