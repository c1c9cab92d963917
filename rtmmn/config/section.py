"""The base of every settings section, and the value types that they share."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from rtmmn.errors import did_you_mean


class Section(BaseModel):
    """A table of settings. Keys ignore letter case, and an unknown one gets a suggestion."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        folded = {str(key).lower(): value for key, value in table.items()}
        if len(folded) < len(table):
            raise ValueError("a key is given twice, in different letter case.")
        for key in folded.keys() - cls.model_fields.keys():
            raise ValueError(f"there is no setting {key!r}. {did_you_mean(key, cls.model_fields)}")
        return folded


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def _split(value: Any) -> Any:
    if isinstance(value, str):
        return [name.strip() for name in value.split(",") if name.strip()]
    return _listed(value)


# One value stands for a list of one. Marker codes may hold commas; names may not.
Codes = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Names = Annotated[tuple[str, ...], BeforeValidator(_split)]
Numbers = Annotated[tuple[float, ...], BeforeValidator(_listed)]
