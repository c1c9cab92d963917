"""Run the named benchmarks, or else those of speed, and print one Markdown table each."""

import os
import sys
from importlib import import_module
from pathlib import Path

HERE = Path(__file__).parent
MAIN = (
    "live",
    "window",
    "replay",
    "commands",
    "fit",
    "group",
    "dcm",
    "loop",
)


def main() -> None:
    os.environ["LSLAPICFG"] = str(HERE.parent / "tests" / "lsl_loopback.cfg")
    known = [path.stem for path in sorted(HERE.glob("*.py")) if "\ndef run(" in path.read_text()]
    for name in sys.argv[1:] or MAIN:
        if name not in known:
            sys.exit(f"There is no benchmark {name!r}. Choose from {', '.join(known)}.")
        print(f"\n## {name}\n\n| Measure | rtmmn | Peer or baseline | Target | Met |")
        print("|---|---|---|---|---|", flush=True)
        for row in import_module(f"benchmarks.{name}").run():
            met = "" if row.met is None else "yes" if row.met else "**no**"
            print(f"| {row.measure} | {row.ours} | {row.peer} | {row.target} | {met} |", flush=True)


if __name__ == "__main__":
    main()
