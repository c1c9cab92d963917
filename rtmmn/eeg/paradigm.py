"""What each marker means: which sound, in which role, in which block."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rtmmn.arrays import BoolArray
from rtmmn.config.paradigm import Block, Contrast, Roles
from rtmmn.config.settings import Settings
from rtmmn.eeg.codes import CodeBook, canonical
from rtmmn.errors import InputError, did_you_mean
from rtmmn.evidence.fit import MOST_ITEMS
from rtmmn.evidence.trials import Trials
from rtmmn.models.base import Stimuli, World

Role = Literal["standard", "deviant", "context"]
ROLES: tuple[Role, ...] = ("standard", "deviant", "context")
STANDARD_SIDE, DEVIANT_SIDE, NEITHER_SIDE = 0, 1, -1


@dataclass(frozen=True, kw_only=True, slots=True)
class Stimulus:
    marker: str  # as received
    stamp_s: float  # when it was played, on the recorder's clock; NaN if unknown
    raw_stamp_s: float  # its marker's stamp as received
    item: int  # which sound
    role: Role
    features: tuple[float, ...]
    sides: tuple[int, ...]  # its side in each contrast
    previous_kind: int  # see Trials
    block: int  # from 1; a new run is a new block
    block_name: str  # its block marker's code; empty outside such a block
    position: int  # within the block, from 0
    fresh: bool  # the models start afresh before it
    in_scored_block: bool

    @property
    def scored(self) -> bool:
        return self.in_scored_block and self.role != "context"


def as_stimuli(heard: Sequence[Stimulus]) -> Stimuli:
    """What the models need to know."""
    features = np.array([stimulus.features for stimulus in heard], dtype=float)
    return Stimuli(
        item=np.array([stimulus.item for stimulus in heard], dtype=np.intp),
        deviant=np.array([stimulus.role == "deviant" for stimulus in heard], dtype=bool),
        onset_s=np.array([stimulus.stamp_s for stimulus in heard], dtype=float),
        features=features if heard else np.empty((0, 0)),
    )


def as_trials(heard: Sequence[Stimulus], usable: Sequence[bool] | BoolArray) -> Trials:
    """What the regression needs to know; `usable` says which epochs are clean."""
    return Trials(
        deviant=np.array([stimulus.role == "deviant" for stimulus in heard], dtype=bool),
        standard=np.array([stimulus.role == "standard" for stimulus in heard], dtype=bool),
        previous_kind=np.array([stimulus.previous_kind for stimulus in heard], dtype=np.intp),
        block=np.array([stimulus.block for stimulus in heard], dtype=np.intp),
        position=np.array([stimulus.position for stimulus in heard], dtype=np.intp),
        include=np.array([s.scored and ok for s, ok in zip(heard, usable, strict=True)], bool),
    )


class Paradigm:
    """Reads markers in the order they were played."""

    def __init__(self, settings: Settings) -> None:
        self._settings = paradigm = settings.paradigm
        self._blocks = {canonical(code): block for code, block in paradigm.blocks.items()}
        self._block_names = {canonical(code): code for code in paradigm.blocks}
        self._roving = set(map(canonical, paradigm.roving))
        tables: list[Roles] = [paradigm, *self._blocks.values()]
        self.codes = list(dict.fromkeys(map(canonical, paradigm.stimulus_codes)))
        self.heard_codes: set[str] = set()
        self._book = CodeBook([*self.codes, *self._blocks])
        self._block_roles = {code: _roles(block) for code, block in self._blocks.items()}
        self._base_roles = _roles(paradigm)
        deviants = {canonical(code): code for table in tables for code in table.deviant}
        self._check(tables)

        self._features = {
            self._known(code, "features"): values for code, values in paradigm.features.items()
        }
        in_table = [name for values in self._features.values() for name in values]
        feature_names = tuple(dict.fromkeys([*in_table, *settings.markers.features]))
        self._items = self._number_sounds()
        self.world = World(
            n_items=max(2, len(set(self._items.values()))),
            feature_names=feature_names,
            kalman=settings.kalman.parameters(),
        )

        contrasts = paradigm.contrasts or {
            **{name: Contrast(deviant=(code,)) for code, name in deviants.items()},
            **({"roving": Contrast(deviant=paradigm.roving)} if paradigm.roving else {}),
        }
        self.contrasts = tuple(contrasts)
        self._sides = [self._codes_of(name, contrast) for name, contrast in contrasts.items()]
        # Roving deviants are all of kind 1, and context is the last kind.
        self._kinds = {code: kind for kind, code in enumerate(deviants, 1 + bool(self._roving))}
        self.n_kinds = 2 + len(deviants) + bool(self._roving)

        self._block, self._position, self._previous_kind, self._fresh = 1, 0, 0, True
        self.start_run()

    def start_run(self) -> None:
        self._start_block(None, reset=self._settings.reset_each_run)
        self._train_item, self._train_length, self._first_train = -1, 0, True

    @property
    def awaits_block(self) -> bool:
        """Whether only a block marker, which has not come yet, can give stimuli their roles."""
        return self._block_code is None and not self._base_roles and not self._roving

    def knows(self, code: str) -> bool:
        return self._book.find(code) is not None

    def read(
        self,
        code: str,
        stamp_s: float = np.nan,
        *,
        marker: str | None = None,
        raw_stamp_s: float = np.nan,
        features: Mapping[str, float] | None = None,
    ) -> Stimulus | None:
        """Take the next marker. Block markers and unrelated ones give None."""
        found = self._book.find(code)
        if found is None:
            return None
        if found in self._blocks:
            self._start_block(found, reset=self._blocks[found].reset)
            return None
        item = self._items[found]
        self.heard_codes.add(found)
        # A sound that has no role in this block was heard all the same.
        role = self._rove(item) if found in self._roving else self._roles.get(found, "context")
        values = {**self._features.get(found, {}), **(features or {})}
        stimulus = Stimulus(
            marker=code if marker is None else marker,
            stamp_s=stamp_s,
            raw_stamp_s=raw_stamp_s,
            item=item,
            role=role,
            features=tuple(values.get(name, np.nan) for name in self.world.feature_names),
            sides=tuple(self._side(found, role, *codes) for codes in self._sides),
            previous_kind=self._previous_kind,
            block=self._block,
            block_name=self._block_names.get(self._block_code or "", ""),
            position=self._position,
            fresh=self._fresh,
            in_scored_block=self._scored,
        )
        kinds = {"standard": 0, "deviant": self._kinds.get(found, 1), "context": self.n_kinds - 1}
        self._previous_kind, self._position, self._fresh = kinds[role], self._position + 1, False
        return stimulus

    def _start_block(self, code: str | None, *, reset: bool) -> None:
        block = Block() if code is None else self._blocks[code]
        self._block += self._position > 0
        self._block_code, self._scored = code, block.scored
        self._roles = {**self._base_roles, **self._block_roles.get(code or "", {})}
        self._position, self._previous_kind = 0, 0
        self._fresh |= reset
        if reset:
            self._train_item, self._first_train = -1, True

    def _rove(self, item: int) -> Role:
        if item != self._train_item:
            self._first_train &= self._train_item == -1
            self._train_item, self._train_length = item, 0
        self._train_length += 1
        if self._train_length >= self._settings.roving_standard_from:
            return "standard"
        # The very first tone has nothing to deviate from.
        return "deviant" if self._train_length == 1 and not self._first_train else "context"

    def _side(
        self, code: str, role: Role, deviants: set[str], standards: set[str], blocks: set[str]
    ) -> int:
        if role == "deviant" and code in deviants:
            return DEVIANT_SIDE
        counts = (code in standards or not standards) and (self._block_code in blocks or not blocks)
        return STANDARD_SIDE if role == "standard" and counts else NEITHER_SIDE

    def _codes_of(self, name: str, contrast: Contrast) -> tuple[set[str], set[str], set[str]]:
        key = f"contrasts.{name}"
        return (
            {self._known(code, key) for code in contrast.deviant},
            {self._known(code, key) for code in contrast.standard},
            {self._known(code, key, list(self._blocks)) for code in contrast.standard_blocks},
        )

    def _known(self, code: str, key: str, among: list[str] | None = None) -> str:
        known = self.codes if among is None else among
        if canonical(code) not in known:
            raise InputError(
                f"paradigm.{key} names the code {code!r}, which the paradigm does not list. "
                + did_you_mean(code, known)
            )
        return canonical(code)

    def _number_sounds(self) -> dict[str, int]:
        """Equal features do not make two codes one sound: the table may omit what differs."""
        sound = {code: code for code in self.codes}
        for group in self._settings.same_sound:
            merged = [sound[self._known(code, "same_sound")] for code in group]
            sound = {code: merged[0] if key in merged else key for code, key in sound.items()}
        numbers = {key: number for number, key in enumerate(dict.fromkeys(sound.values()))}
        if len(numbers) > MOST_ITEMS:
            raise InputError(
                f"The paradigm has {len(numbers)} sounds and the limit is {MOST_ITEMS}. "
                "Group codes with paradigm.same_sound or a pattern such as 'novel*'."
            )
        return {code: numbers[key] for code, key in sound.items()}

    def _check(self, tables: list[Roles]) -> None:
        for role in ("standard", "deviant"):
            if not self._roving and not any(getattr(table, role) for table in tables):
                raise InputError(
                    f"No {role} code is set. Give --standard CODE and --deviant CODE; "
                    "`rtmmn streams` lists the codes in a file or on the network."
                )
        fixed = {canonical(code) for table in tables for code in table.codes}
        for code in (set(self.codes) & self._blocks.keys()) | (fixed & self._roving):
            raise InputError(f"The code {code!r} is listed in two roles. Give it only one.")


def _roles(table: Roles) -> dict[str, Role]:
    roles: dict[str, Role] = {}
    for role in ROLES:
        for code in getattr(table, role):
            if roles.setdefault(canonical(code), role) != role:
                raise InputError(
                    f"The code {code!r} is both {roles[canonical(code)]} and {role}. "
                    "Give it only one role."
                )
    return roles
