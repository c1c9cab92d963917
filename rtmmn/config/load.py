"""Settings from presets, files and overrides."""

import tomllib
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from rtmmn.config.settings import Settings
from rtmmn.errors import InputError, did_you_mean

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the presets inside the package; a checkout has them beside it.
PRESETS = _PACKAGE / "presets" if (_PACKAGE / "presets").is_dir() else _PACKAGE.parent / "configs"

# The options that every command shares, and the settings that they stand for.
SHORTCUTS = {
    "standard": "paradigm.standard",
    "deviant": "paradigm.deviant",
    "context": "paradigm.context",
    "roi": "epochs.roi",
    "reference": "eeg.reference",
    "eeg": "eeg.stream",
    "markers": "markers.stream",
    "models": "evidence.models",
}

Config = Settings | str | PathLike[str] | None


def load_settings(
    config: Config = None,
    overrides: Mapping[str, Any] | Iterable[str] = (),
    *,
    base: Mapping[str, Any] | None = None,
    **shortcuts: Any,
) -> Settings:
    """Combine settings; each of these overrules the one before.

    Parameters
    ----------
    base : the settings stored with a recording or a results folder.
    config : a TOML file, a preset's name, or settings.
    overrides : `{"epochs.tmax_s": 0.5}`, or `["epochs.tmax_s=0.5"]` with values in TOML.
    shortcuts : standard, deviant, context, roi, reference, eeg, markers, models.
    """
    tables: dict[str, Any] = {}
    _merge(tables, base or {})
    if isinstance(config, Settings):
        _merge(tables, config.model_dump(exclude_unset=True))
    elif config is not None:
        _merge(tables, read_toml(_find(config)))
    if isinstance(overrides, Mapping):
        for key, value in overrides.items():
            _merge(tables, _nested(key, value))
    else:
        for assignment in overrides:
            _merge(tables, _parse(assignment))
    for name, value in shortcuts.items():
        if name not in SHORTCUTS:
            raise InputError(f"There is no option {name!r}. {did_you_mean(name, SHORTCUTS)}")
        if value is not None and not (isinstance(value, tuple | list) and not value):
            _merge(tables, _nested(SHORTCUTS[name], value))
    try:
        return Settings.model_validate(tables)
    except ValidationError as error:
        source = f" Check {config}." if isinstance(config, str | PathLike) else ""
        raise InputError(explain(error) + source) from None


def explain(error: ValidationError) -> str:
    """One line for each wrong setting."""
    lines = {}
    for item in error.errors():
        key = ".".join(map(str, item["loc"][:4])) or "the settings"
        if item["type"] == "value_error":
            lines[key] = f"In {key}, {item['msg'].removeprefix('Value error, ')}"
        else:
            lines[key] = f"The setting {key} is {item['input']!r:.80}. {item['msg']}."
    return "\n".join(lines.values())


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Text needs straight quotes, as in roi = ["Fz"], '
            "and decimals a point."
        ) from None


def as_tables(settings: Settings) -> dict[str, Any]:
    """Every setting, in a form that TOML can hold and `load_settings` takes as `base`."""
    return settings.model_dump(exclude_none=True)


def as_toml(settings: Settings, *, complete: bool = True) -> str:
    """The text of a settings file: with every setting, or only those that differ from defaults."""
    tables = settings.model_dump(exclude_none=True, exclude_defaults=not complete)
    return tomli_w.dumps({"format_version": settings.format_version, **tables})


def _find(config: str | PathLike[str]) -> Path:
    presets = {path.stem: path for path in sorted(PRESETS.glob("*.toml"))}
    if Path(config).is_file():
        return Path(config)
    if str(config) in presets:
        return presets[str(config)]
    hint = did_you_mean(Path(config).stem, presets)
    raise InputError(f"{str(config)!r} is neither a settings file nor a preset. {hint}")


def _nested(key: str, value: Any) -> dict[str, Any]:
    head, _, rest = key.partition(".")
    return {head: _nested(rest, value) if rest else value}


def _parse(assignment: str) -> dict[str, Any]:
    key, equals, value = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise InputError(f"--set {assignment} has no value. Write --set KEY=VALUE.")
    try:
        return tomllib.loads(assignment)
    except tomllib.TOMLDecodeError:
        # The shell removes the quotes from eeg.unit="V" and epochs.roi=["Fz","Cz"].
        if value.startswith("[") and value.endswith("]"):
            return _nested(key, [part.strip() for part in value[1:-1].split(",")])
        return _nested(key, value)


def _merge(into: dict[str, Any], new: Mapping[str, Any], depth: int = 0) -> None:
    for given, value in new.items():
        key = given.lower() if depth < 2 else given  # deeper keys are the user's marker codes
        if isinstance(value, Mapping):
            if not isinstance(into.get(key), dict):
                into[key] = {}
            _merge(into[key], value, depth + 1)
        else:
            into[key] = value
