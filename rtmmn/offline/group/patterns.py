"""Maheu et al.'s model-free analyses over a group: local patterns, and rare events."""

import pandas as pd

from rtmmn.offline.group.cohort import Cohort
from rtmmn.offline.group.statistics import t_test

NODE = ["condition", "pattern", "length"]


def pattern_tables(cohort: Cohort) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Mean trees, observed and predicted, and how well each model's matches the observed one."""
    names = [model.name for model in cohort.models]
    found = [
        (one.participant, one.table("patterns.tsv", NODE[:2], ["length", "n_trials", "amplitude"]))
        for one in cohort.results
    ]
    tables = [(label, table) for label, table in found if table is not None]
    columns = [*NODE, "n_trials", "amplitude", *names]
    if not tables:
        return pd.DataFrame(), pd.DataFrame()
    # Copying joins the many columns, without which pandas warns of fragments.
    nodes = pd.concat(
        table.reindex(columns=columns).copy().assign(participant=label) for label, table in tables
    ).dropna(subset="amplitude")
    sessions = nodes.groupby([*NODE, "participant"], sort=False)
    each = sessions[["amplitude", *names]].mean().groupby(NODE, sort=False)
    counts = {
        "n_participants": each.size(),
        "n_trials": nodes.groupby(NODE, sort=False).n_trials.sum().astype(int),
        "standard_error": each.amplitude.sem(),
    }
    tree = pd.concat([pd.DataFrame(counts), each.mean()], axis=1).copy().reset_index()
    tree["length"] = tree.length.astype(int)

    leaves = tree[(tree.length == tree.length.max()) & ~tree.pattern.str.startswith("X")]
    r = [leaves[["amplitude", name]].corr().iloc[0, 1] for name in names]
    return tree, pd.DataFrame({"model": names, "family": cohort.family_of, "r": r})


def rarity_table(cohort: Cohort) -> pd.DataFrame:
    """Rare against frequent items and alternations, tested over participants."""
    keys = ["condition", "statistic", "comparison"]
    tables = [
        table.assign(participant=one.participant)
        for one in cohort.results
        if (table := one.table("rarity.tsv", keys, ["difference"])) is not None
    ]
    if not tables:
        return pd.DataFrame()
    each = pd.concat(tables).groupby([*keys, "participant"], sort=False).difference.mean()
    return pd.DataFrame(
        dict(zip(keys, labels, strict=True)) | t_test(differences.to_numpy())
        for labels, differences in each.groupby(keys, sort=False)
    )
