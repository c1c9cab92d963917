"""Centred cross-products, from which every score follows."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from rtmmn.arrays import FloatArray, IntArray

# Signals are centred this many values at a time, which keeps the copy in the processor's cache.
VALUES_AT_ONCE = 2**20


@dataclass(frozen=True, kw_only=True)
class Sums:
    """Products of the columns x = [nuisance | models] and the signals y over some trials.

    Trials fall into groups that each have an intercept, and products are centred within groups.
    """

    n: int
    n_groups: int
    zx: FloatArray  # (n_nuisance, n_columns)
    xx: FloatArray  # (n_columns,)
    xy: FloatArray  # (n_columns, n_signals)
    yy: FloatArray  # (n_signals,)
    x_mean: FloatArray
    y_mean: FloatArray
    x_total: FloatArray  # (n_columns,): squares about the overall mean
    x_min: FloatArray
    x_max: FloatArray

    @classmethod
    def of(cls, x: FloatArray, y: FloatArray, n_nuisance: int, groups: IntArray) -> Self:
        """Sum x (n, n_columns) and y (n, n_signals); a group is a run of equal `groups`."""
        n = len(x)
        edges = [0, *(np.flatnonzero(groups[1:] != groups[:-1]) + 1), n] if n else []
        centred, x_mean, between = _centre(x, edges)
        xx = np.einsum("ij,ij->j", centred, centred)
        xy = np.empty((x.shape[1], y.shape[1]))
        yy, y_mean = np.empty((2, y.shape[1]))
        step = VALUES_AT_ONCE // max(n, 1) + 1
        for first in range(0, y.shape[1], step):
            signals = slice(first, first + step)
            part, y_mean[signals], _ = _centre(y[:, signals], edges)
            np.matmul(centred.T, part, out=xy[:, signals])
            yy[signals] = np.einsum("ij,ij->j", part, part)
        return cls(
            n=n,
            n_groups=max(len(edges) - 1, 0),
            zx=centred[:, :n_nuisance].T @ centred,
            xx=xx,
            xy=xy,
            yy=yy,
            x_mean=x_mean,
            y_mean=y_mean,
            x_total=xx + between,
            x_min=x.min(axis=0, initial=np.inf),
            x_max=x.max(axis=0, initial=-np.inf),
        )

    def joined(self, other: Self, *, same_group: bool = False) -> Self:
        """The sums over both sets of trials. With `same_group`, each must be one group."""
        if not (self.n and other.n):
            return self if self.n else other
        n = self.n + other.n
        dx, dy = other.x_mean - self.x_mean, other.y_mean - self.y_mean
        pull = dx * (self.n * other.n / n)
        zx, xx = self.zx + other.zx, self.xx + other.xx
        xy, yy = self.xy + other.xy, self.yy + other.yy
        if same_group:  # the pairwise update of Chan, Golub and LeVeque
            zx += pull[: len(zx), None] * dx
            xx += pull * dx
            xy += pull[:, None] * dy
            yy += dy * dy * (self.n * other.n / n)
        return type(self)(
            n=n,
            n_groups=1 if same_group else self.n_groups + other.n_groups,
            zx=zx,
            xx=xx,
            xy=xy,
            yy=yy,
            x_mean=self.x_mean + dx * (other.n / n),
            y_mean=self.y_mean + dy * (other.n / n),
            x_total=self.x_total + other.x_total + pull * dx,
            x_min=np.minimum(self.x_min, other.x_min),
            x_max=np.maximum(self.x_max, other.x_max),
        )

    def without_models(self) -> Self:
        """The same trials with one column of zeros, the null, in place of the models."""
        z = len(self.zx)
        names = ("xx", "xy", "x_mean", "x_total", "x_min", "x_max")
        cut: dict[str, Any] = {name: _pad(getattr(self, name)[:z]) for name in names}
        return replace(self, zx=_pad(self.zx[:, :z].T).T, **cut)


def _pad(rows: FloatArray) -> FloatArray:
    return np.concatenate([rows, np.zeros((1, *rows.shape[1:]))])


def _centre(columns: FloatArray, edges: list[int]) -> tuple[FloatArray, FloatArray, Any]:
    """Remove each group's mean; also return the overall mean, and the squares between groups."""
    if len(edges) == 2:
        mean = _mean(columns)
        return columns - mean, mean, 0.0
    centred, sizes = np.empty(columns.shape), np.diff(edges)
    means = np.empty((len(sizes), columns.shape[1]))
    for group, (first, stop) in enumerate(pairwise(edges)):
        means[group] = _mean(columns[first:stop])
        np.subtract(columns[first:stop], means[group], out=centred[first:stop])
    mean = sizes @ means / max(len(columns), 1)
    return centred, mean, sizes @ (means - mean) ** 2


def _mean(rows: FloatArray) -> FloatArray:
    """In double precision. A product is several times quicker than NumPy's sum over rows."""
    return np.ones(len(rows)) @ rows / len(rows)


@dataclass(frozen=True, kw_only=True)
class Regression:
    """Each model against each signal, once intercepts and nuisance columns are projected out."""

    n: int
    n_nuisance: int  # intercepts included
    gg: FloatArray  # (n_models,)
    gy: FloatArray  # (n_models, n_signals)
    yy: FloatArray  # (n_signals,)

    @classmethod
    def of(cls, sums: Sums, *, project: bool) -> Self:
        """Without `project`, the nuisance columns are ignored and only intercepts count."""
        z = len(sums.zx)
        gg, gy, yy, rank = sums.xx[z:], sums.xy[z:], sums.yy, 0
        if project and z:
            # Nuisance columns are indicators, so a direction that varies at all has far more.
            sizes, directions = np.linalg.eigh(sums.zx[:, :z])
            used = sizes > 1e-6
            whiten = (directions[:, used] / np.sqrt(sizes[used])).T
            zg, zy = whiten @ sums.zx[:, z:], whiten @ sums.xy[:z]
            gg, yy, rank = gg - (zg**2).sum(axis=0), yy - (zy**2).sum(axis=0), len(whiten)
            gy = np.dot(-zg.T, zy)
            gy += sums.xy[z:]
        # What is left of a constant or fully explained column is rounding error.
        g_size = sums.x_total[z:] * 1e-12 + sums.n * (sums.x_mean[z:] * 1e-13) ** 2
        y_size = sums.yy * 1e-12 + sums.n * (sums.y_mean * 1e-13) ** 2
        return cls(
            n=sums.n,
            n_nuisance=sums.n_groups + rank,
            gg=np.where(gg <= g_size, 0.0, gg),
            gy=gy,
            yy=np.where(yy <= y_size, 0.0, yy),
        )

    def explained(self) -> FloatArray:
        """Partial R² (n_models, n_signals); zero where a model or a signal does not vary."""
        share = self.gy * inverse(np.sqrt(self.gg))[:, None]
        share *= share
        share *= inverse(self.yy)
        return np.minimum(share, 1 - 1e-15, out=share)


def inverse(values: FloatArray) -> FloatArray:
    """1/x, and 0 where x is 0."""
    return np.divide(1.0, values, out=np.zeros(np.shape(values)), where=values != 0)
