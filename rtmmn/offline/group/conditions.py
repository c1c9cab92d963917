"""Whether each participant's responses follow one family in all conditions."""

import numpy as np
import pandas as pd

from rtmmn.arrays import FloatArray, IntArray
from rtmmn.evidence.group import compare_conditions, family_evidence
from rtmmn.offline.group.cohort import Cohort
from rtmmn.offline.group.folders import spread

# Every combination of families over the conditions is a model of its own, so only the leading
# families take part: as many as give this number of combinations.
MOST_COMBINATIONS = 1024

# For each condition, a table of models × latencies.
ByCondition = dict[str, pd.DataFrame]


def condition_table(cohort: Cohort, notes: list[str]) -> pd.DataFrame:
    """Conditions are named blocks within each folder, and also the sessions of a participant."""
    sessions = [{one.session: one.log_bayes_factor for one in own} for own in cohort.participants]
    tables = [
        _compare(cohort, each, kind, notes)
        for kind, each in [("blocks", _blocks(cohort)), ("sessions", sessions)]
    ]
    return pd.concat(tables, ignore_index=True)


def _blocks(cohort: Cohort) -> list[ByCondition]:
    found = []
    for sessions in cohort.participants:
        own: ByCondition = {}
        for one in sessions:
            name = "block_evidence.tsv"
            table = one.table(name, ["block", "model"], ["time", "log_bayes_factor"])
            for block, rows in () if table is None else table.groupby("block"):
                evidence = spread(rows, "time", one.folder / name)["log_bayes_factor"]
                own[block] = own.get(block, 0) + evidence
        found.append(own)
    return found


def _compare(cohort: Cohort, each: list[ByCondition], kind: str, notes: list[str]) -> pd.DataFrame:
    conditions = sorted({name for own in each for name in own})
    if len(conditions) < 2:
        return pd.DataFrame()
    complete = [own for own in each if len(own) == len(conditions)]
    n_leading = int(MOST_COMBINATIONS ** (1 / len(conditions)) + 1e-9)
    if len(complete) < 2 or n_leading < 2:
        why = "there are too many" if n_leading < 2 else "fewer than two participants have them all"
        notes.append(f"The {len(conditions)} {kind} were not compared with each other: {why}.")
        return pd.DataFrame()

    start, end = cohort.settings.group.span_s or (0, np.inf)
    shared = set.intersection(*(set(table.columns) for own in complete for table in own.values()))
    times_s = sorted(time_s for time_s in shared if start <= time_s <= end)
    stacked = np.array([[cohort.rows(own[c], times_s) for c in conditions] for own in complete])
    names, rows = np.array(list(dict.fromkeys(cohort.family_of))), []
    for column, time_s in enumerate(times_s):
        if not np.isfinite(stacked[..., column]).all():
            continue
        evidence = family_evidence(np.moveaxis(stacked[..., column], 2, 0), cohort.family_of)
        leading = _leading(evidence)[:n_leading]
        result = compare_conditions(evidence[leading])
        rows.append(
            {
                "time": time_s,
                "across": kind,
                "conditions": ", ".join(conditions),
                "families": ", ".join(names[leading]),
                "n_participants": len(complete),
                "exceedance_same": result.family_exceedance[0],
                "protected_exceedance_same": result.family_protected_exceedance[0],
                "omnibus_risk": result.omnibus_risk,
            }
        )
    return pd.DataFrame(rows)


def _leading(evidence: FloatArray) -> IntArray:
    """Families (of families × participants × conditions), by how near each comes to a win.

    Its best condition counts, so that a family which wins in only one is not passed over.
    """
    totals = evidence.sum(axis=1)
    return np.argsort((totals.max(axis=0) - totals).min(axis=1), kind="stable")
