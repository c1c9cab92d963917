"""Write the tables of docs/settings.md from the settings' own descriptions."""

import json
from pathlib import Path

from rtmmn.config.section import Section
from rtmmn.config.settings import Settings

PAGE = Path(__file__).parent.parent / "docs" / "settings.md"
MARK = "<!-- Everything below is written by scripts/settings_page.py. -->\n"


def tables(section: Section, prefix: str = "") -> str:
    rows, below = [], []
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if isinstance(value, Section):
            below.append(tables(value, f"{prefix}{name}."))
        elif prefix:
            default = "unset" if value is None else f"`{json.dumps(value)}`"
            rows.append(f"| `{name}` | {default} | {field.description} |\n")
    head = f"\n## [{prefix[:-1]}]\n\n| Key | Default | Meaning |\n|---|---|---|\n" if rows else ""
    return "".join([head, *rows, *below])


def page() -> str:
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK + tables(Settings())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
