"""One contrast's evidence: how much better the EEG predicts each trial's side than chance does."""

import math
from dataclasses import dataclass

import numpy as np

from rtmmn.arrays import BoolArray, FloatArray
from rtmmn.evidence.noise import Noise
from rtmmn.evidence.templates import Hypotheses, Template

# What to expect of a trial is taken from about this many earlier ones, so that it follows drift.
MEMORY = 64
# What those of an earlier block are worth, and those that followed another kind of stimulus.
BORROWED = 3
# After this many standards in a row that did not follow a standard, overlap is part of the design.
ALTERNATING = 8
MOST_LOG_ODDS = 6
# The first templates rest on a poor idea of the noise. Their d′² is held to this × information.
BOLDEST = 0.15
# This share of the prior is for a response that shows only later, half of it by this trial. So a
# bad start, such as a loose electrode, cannot put the verdict out of reach.
RESERVE, RESERVE_TRIALS = 0.1, 50
NEWS = 0.01  # a template is renewed when the information behind it has grown by this share


class Level:
    """The weighted mean of some trials, and the share of deviants among them."""

    def __init__(self, n_channels: int) -> None:
        self.mean: FloatArray = np.zeros((1, n_channels))
        self.channel_weights = np.zeros(n_channels)
        self.rate = self.weight = 0.0

    def add(self, values: FloatArray, good: BoolArray, side: int, weight: float) -> None:
        self.weight += weight
        self.rate += (side - self.rate) * weight / self.weight
        self.channel_weights += weight * good
        pull = weight * good / np.maximum(self.channel_weights, weight)
        self.mean = self.mean + (values - self.mean) * pull

    def forget(self, most_weight: float) -> None:
        if self.weight > most_weight:
            self.channel_weights *= most_weight / self.weight
            self.weight = most_weight


@dataclass(frozen=True, kw_only=True, slots=True)
class Seen:
    """An included trial."""

    spectrum: FloatArray  # (n_waves, n_channels)
    good: BoolArray
    weight: float
    block: int
    previous_kind: int


class ContrastEvidence:
    """A product of likelihood ratios, each fixed before its trial was seen.

    Under the null a trial is a deviant with the usual probability p, whatever its EEG. Under
    the alternative, a template learned on earlier trials turns the EEG into a probability q.
    The factor is q/p for a deviant and (1 − q)/(1 − p) for a standard. In a random sequence
    its expectation under the null is 1 for any noise, so a poor template only costs time.
    """

    def __init__(self, n_waves: int, n_channels: int, n_kinds: int) -> None:
        self.log_bayes_factor = 0.0
        self.template: Template | None = None
        # The regression of spectra on sides: their products, and the sides' squares.
        self.total, self.information = np.zeros((n_waves, n_channels)), 0.0
        self._used_information = 0.0
        self._all = Level(n_channels)
        self._after = [Level(n_channels) for _ in range(n_kinds)]
        self._block, self._first_side = -1, -1
        self._within_blocks = False  # until a block holds both sides, blocks are compared
        self._unaccompanied = self._n_scored = 0

    def score(self, seen: Seen, side: int, noise: Noise | None) -> None:
        """Update the Bayes factor. `learn` must follow."""
        fair = self._enter(seen.block, side)
        own, everyone = self._after[seen.previous_kind], self._all
        # Comparing only trials that follow the same kind of stimulus cancels its overlap.
        share = 0.0 if self._unaccompanied >= ALTERNATING else own.weight / (own.weight + BORROWED)
        rate = share * own.rate + (1 - share) * everyone.rate
        n_like = min(everyone.weight, BORROWED / (1 - share)) if share else everyone.weight
        shares = share * (own.channel_weights > 0)
        residual = seen.spectrum - shares * own.mean - (1 - shares) * everyone.mean
        residual *= seen.good & (everyone.channel_weights > 0)
        # The residual also carries the error of the mean that it is measured from.
        precision = seen.weight * n_like / (n_like + seen.weight)
        self._lesson = residual, side - rate, precision

        if fair and noise and self.template:
            p = (rate * n_like + 0.25) / (n_like + 1)
            match = np.vdot(self.template.mean, noise.whiten(residual))
            size = self.template.known_size
            trust = min(1, math.sqrt(BOLDEST * self.information / max(size, 1e-300)))
            log_odds = precision * trust * (match - (0.5 - rate) * trust * size)
            log_odds = min(max(log_odds, -MOST_LOG_ODDS), MOST_LOG_ODDS)
            self._multiply(side * log_odds - math.log1p(p * math.expm1(log_odds)))

    def learn(self, seen: Seen, side: int) -> None:
        residual, surprise, precision = self._lesson
        self.total += precision * surprise * residual
        self.information += precision * surprise**2
        for level in (self._all, self._after[seen.previous_kind]):
            level.add(seen.spectrum, seen.good, side, seen.weight)
            if self._within_blocks:
                level.forget(MEMORY)
        if not side:
            self._unaccompanied = self._unaccompanied + 1 if seen.previous_kind else 0

    @property
    def has_news(self) -> bool:
        """Whether enough has been learned since the last template to be worth another."""
        return self.information > self._used_information * (1 + NEWS)

    def refit(self, noise: Noise, hypotheses: Hypotheses) -> None:
        if self.information > 0:
            self._used_information = self.information
            self.template = hypotheses.template(noise.whiten(self.total), self.information)

    def _multiply(self, log_factor: float) -> None:
        """Apply a trial's likelihood ratio to all of the Bayes factor but the reserve."""
        self._n_scored += 1
        reserve = math.log(RESERVE * RESERVE_TRIALS / (RESERVE_TRIALS + self._n_scored))
        staked = self.log_bayes_factor + math.log(-math.expm1(reserve - self.log_bayes_factor))
        self.log_bayes_factor = float(np.logaddexp(staked + log_factor, reserve))

    def _enter(self, block: int, side: int) -> bool:
        """Follow the blocks. False if this trial's own side changed what it is compared with."""
        new_block = block != self._block
        if new_block:
            self._block, self._first_side = block, side
        turning = not self._within_blocks and side != self._first_side
        self._within_blocks |= turning
        if turning or (new_block and self._within_blocks):
            for level in (self._all, *self._after):
                level.forget(BORROWED)
        return not turning
