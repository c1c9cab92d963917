"""Networks of sources, their condition effects and their model spaces, read from TOML."""

import re
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from rtmmn.arrays import BoolArray, FloatArray
from rtmmn.config.load import PRESETS, read_toml
from rtmmn.errors import InputError, did_you_mean, listing

MOST_SOURCES = 16
MOST_FAMILIES = 10  # 1,024 models


class _NetworkFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format_version: Literal[1] = 1
    sources: Annotated[
        dict[str, tuple[FiniteFloat, FiniteFloat, FiniteFloat]],
        Field(min_length=1, max_length=MOST_SOURCES),
    ]
    inputs: Annotated[list[str], Field(min_length=1)]
    forward: list[str] = []
    backward: list[str] = []
    lateral: list[str] = []
    families: Annotated[dict[str, list[str]], Field(min_length=1, max_length=MOST_FAMILIES)]
    models: Annotated[list[list[str]], Field(min_length=2)] | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Network:
    """In every mask the row is the target and the column is the origin."""

    name: str
    sources: tuple[str, ...]
    mni_mm: FloatArray  # (sources, 3)
    inputs: BoolArray  # (sources,)
    forward: BoolArray
    backward: BoolArray
    lateral: BoolArray
    families: tuple[str, ...]
    effects: BoolArray  # (families, sources, sources); the diagonal is a source's own gain
    models: BoolArray  # (models, families)
    definition: dict[str, Any]  # as in the file, so that results can carry their network

    def link(self, target: int, origin: int) -> str:
        """The name of a connection, or of a source where the two are the same."""
        start = "" if target == origin else f"{self.sources[origin]} -> "
        return start + self.sources[target]

    @property
    def model_names(self) -> list[str]:
        return [" + ".join(np.array(self.families)[on]) or "none" for on in self.models]


def load_network(network: str | Path | Network) -> Network:
    """Read a preset (`mmn`, `face`) or a TOML file."""
    if isinstance(network, Network):
        return network
    presets = {path.stem: path for path in (PRESETS / "networks").glob("*.toml")}
    path = presets.get(str(network).casefold(), Path(network))
    if not path.is_file():
        raise InputError(
            f"Network {str(network)!r} is neither a file nor a preset ({listing(sorted(presets))})."
        )
    return define_network(read_toml(path), path.stem)


def define_network(definition: dict[str, Any], name: str) -> Network:
    """Build a network from the content of a network file."""
    try:
        return _build(_NetworkFile.model_validate(definition), name)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        hint = did_you_mean(key, _NetworkFile.model_fields)
        cause = f"unknown key. {hint}" if first["type"] == "extra_forbidden" else first["msg"]
        raise InputError(f"Network {name!r}, {key}: {cause}") from error
    except InputError as error:
        raise InputError(f"Network {name!r}: {error}") from error


def _index(name: str, known: list[str], kind: str) -> int:
    matches = [i for i, option in enumerate(known) if option == name.strip()] or [
        i for i, option in enumerate(known) if option.casefold() == name.strip().casefold()
    ]
    if len(matches) != 1:
        raise InputError(f"there is no {kind} {name.strip()!r}. {did_you_mean(name, known)}")
    return matches[0]


def _mask(links: list[str], sources: list[str], *, between_only: bool) -> BoolArray:
    mask = np.zeros((len(sources), len(sources)), bool)
    for link in links:
        if "<" in link:
            raise InputError(f"write {link!r} as 'origin -> target', one entry per direction.")
        ends = [_index(end, sources, "source") for end in re.split(r"-+>|→", link)]
        if len(ends) > 2 or (between_only and ends[0] == ends[-1]):
            raise InputError(f"write {link!r} as 'origin -> target', with two different sources.")
        mask[ends[-1], ends[0]] = True
    return mask


def _build(file: _NetworkFile, name: str) -> Network:
    sources, families = list(file.sources), list(file.families)
    mni_mm = np.array(list(file.sources.values()))
    if np.abs(mni_mm).max() < 1 or np.abs(mni_mm).max() > 120:
        raise InputError("give the sources' MNI coordinates in millimetres, inside the brain.")
    forward, backward, lateral = (
        _mask(links, sources, between_only=True)
        for links in (file.forward, file.backward, file.lateral)
    )
    effects = np.array([_mask(f, sources, between_only=False) for f in file.families.values()])
    exists = forward | backward | lateral | np.eye(len(sources), dtype=bool)
    for family, mask in zip(families, effects, strict=True):
        if not mask.any():
            raise InputError(f"family {family!r} is empty. List its sources or connections.")
        for target, origin in np.argwhere(mask & ~exists):
            raise InputError(
                f"family {family!r} changes {sources[origin]} -> {sources[target]}, which is not "
                "a connection. Add it to forward, backward or lateral."
            )
    if effects.sum(axis=0).max() > 1:
        raise InputError("two families share an effect. List each in one family only.")
    if file.models is None:
        models = np.array(list(product([True, False], repeat=len(families))))
    else:
        models = np.zeros((len(file.models), len(families)), bool)
        for row, model in zip(models, file.models, strict=True):
            row[[_index(family, families, "family") for family in model]] = True
    if len(np.unique(models, axis=0)) < len(models):
        raise InputError("a model is listed twice, which would double its prior. Remove one.")
    inputs = np.zeros(len(sources), bool)
    inputs[[_index(source, sources, "source") for source in file.inputs]] = True
    return Network(
        name=name,
        sources=tuple(sources),
        mni_mm=mni_mm,
        inputs=inputs,
        forward=forward,
        backward=backward,
        lateral=lateral,
        families=tuple(families),
        effects=effects,
        models=models,
        definition=file.model_dump(mode="json", exclude_none=True),
    )
