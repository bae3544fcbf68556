"""The search for a step that meets the strong Wolfe conditions (Nocedal and Wright, algorithms 3.5 and 3.6)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from rushlight.core.tensor import Tensor


class Trial(NamedTuple):
    """The objective at one distance along the direction of search."""

    distance: float
    loss: float
    slope: float
    gradient: Tensor


def _cubic_minimum(one: Trial, other: Trial, lowest: float, highest: float) -> float:
    """Where the cubic through two trials is least, within bounds; their middle if it has no minimum."""
    near, far = sorted((one, other), key=lambda trial: trial.distance)
    width = far.distance - near.distance
    bend = near.slope + far.slope - 3 * (far.loss - near.loss) / width if width else math.nan
    discriminant = bend * bend - near.slope * far.slope
    root = math.sqrt(discriminant) if 0 <= discriminant < math.inf else math.nan
    denominator = far.slope - near.slope + 2 * root
    if math.isnan(denominator) or not denominator:
        return (lowest + highest) / 2
    return min(max(far.distance - width * (far.slope + root - bend) / denominator, lowest), highest)


def strong_wolfe(
    evaluate: Callable[[float], Trial], start: Trial, guess: float, finest: float, budget: int,
    decrease: float = 1e-4, curvature: float = 0.9,
) -> Trial:  # fmt: skip
    """The best trial found in `budget` evaluations after the first. Distances closer than `finest` count as one."""

    def falls(trial: Trial) -> bool:
        return trial.loss <= start.loss + decrease * trial.distance * start.slope

    def is_flat(trial: Trial) -> bool:
        return abs(trial.slope) <= -curvature * start.slope

    # Walk outwards until two trials enclose an acceptable distance.
    previous, trial = start, evaluate(guess)
    for spent in range(budget):
        if not falls(trial) or (spent > 1 and trial.loss >= previous.loss):
            break
        if is_flat(trial):
            return trial
        if trial.slope >= 0:
            break
        nearest = trial.distance + 0.01 * (trial.distance - previous.distance)
        previous, trial = trial, evaluate(_cubic_minimum(previous, trial, nearest, 10 * trial.distance))
    else:
        return trial if trial.loss < start.loss else start

    best, other = (trial, previous) if trial.loss < previous.loss else (previous, trial)
    was_near_end = False
    for _ in range(spent, budget):
        lowest, highest = sorted((best.distance, other.distance))
        if highest - lowest < finest:
            break
        distance, margin = _cubic_minimum(best, other, lowest, highest), 0.1 * (highest - lowest)
        # A trial at the very end of the interval hardly shrinks it, so two in a row are not allowed.
        is_near_end = min(distance - lowest, highest - distance) < margin
        if is_near_end and (was_near_end or distance in (lowest, highest)):
            distance, is_near_end = min(max(distance, lowest + margin), highest - margin), False
        trial, was_near_end = evaluate(distance), is_near_end
        if not falls(trial) or trial.loss >= best.loss:
            other = trial
        elif is_flat(trial):
            return trial
        else:
            best, other = trial, best if trial.slope * (other.distance - best.distance) >= 0 else other
    return best
