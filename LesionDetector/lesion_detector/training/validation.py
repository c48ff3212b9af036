"""Measuring a detector on held-out cases."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import special, stats

from ..cascade.candidates import Candidates
from ..cascade.detector import Cascade
from ..errors import naming
from ..evaluation.froc import Froc, froc, threshold_for
from ..evaluation.matching import match
from .cases import Case, Lesion

if TYPE_CHECKING:
    from ..api import Detector


@dataclass(frozen=True)
class Outcome:
    """The probabilities that one case's lesions and false marks were given."""

    case: Case
    lesions: list[Lesion]
    hits: np.ndarray
    false: np.ndarray
    screened: np.ndarray  # whether stage one passed each lesion on
    candidates: int
    marks: np.ndarray  # true, false and ignored alike


def score_cases(
    detector: Detector, cases: Iterable[Case], hit_mm: float | None = None
) -> list[Outcome]:
    """A hit lies within `hit_mm` of the centre or, without it, within the lesion's radius."""
    outcomes = []
    for case in cases:
        lesions = [lesion for lesion in case.lesions if lesion.label == 1]
        truth = _spheres([replace(it, diameter_mm=2 * hit_mm) if hit_mm else it for it in lesions])
        ignored = _spheres([lesion for lesion in case.lesions if lesion.label < 1])
        with naming(case.id):
            found, passed = _search(detector, case)
        screened = match(passed, truth, ignored, len(passed))[0] > 0
        hits, false = match(found, truth, ignored)
        outcomes.append(Outcome(case, lesions, hits, false, screened, len(passed), found[:, 3]))
    return outcomes


def _search(detector: Detector, case: Case) -> tuple[np.ndarray, np.ndarray]:
    """The final marks, and those of stage one."""
    if isinstance(detector, Cascade):
        search = detector(case.volume, masked=case.whole)
        return _marks(search.found), _marks(search.screened)
    rows = [(*it.centre, it.probability) for it in detector.find(case.volume)[0]]
    return (np.reshape(rows, (-1, 4)),) * 2


def false_marks(outcomes: Sequence[Outcome]) -> list[np.ndarray]:
    """Only whole scans with full truth can say what is false."""
    return [outcome.false for outcome in outcomes if outcome.case.whole and outcome.case.complete]


def tuned_threshold(
    before: Sequence[Outcome], after: Sequence[Outcome], parents: float, per_scan: float
) -> float:
    """Fine-tuning lowers all scores, so the threshold follows until as many marks pass as before.

    False positives alone would not do: a few clean scans allow any threshold at all.
    """
    old, new = ([it.marks for it in outcomes if it.case.whole] for outcomes in (before, after))
    as_many = threshold_for(new, (np.sum(np.concatenate(old) >= parents) + 0.5) / len(old))
    return max(threshold_for(false_marks(after), per_scan), min(parents, as_many))


def curve_of(
    lesions: Sequence[Outcome], scans: Sequence[Outcome], rates: Sequence[float]
) -> Froc | None:
    hits, patients = [it.hits for it in lesions], [it.case.patient for it in lesions]
    if not sum(map(len, hits)) or not false_marks(scans):
        return None
    paired = lesions is scans and len(false_marks(scans)) == len(hits)
    return froc(hits, false_marks(scans), rates, paired, patients)


def describe_froc(
    lesions: Sequence[Outcome], scans: Sequence[Outcome], rates: Sequence[float]
) -> str:
    curve = curve_of(lesions, scans, rates)
    return curve.describe("scan") if curve else "No lesion to test."


def describe_share(flags: Iterable[np.ndarray]) -> str:
    joined = np.concatenate([np.empty(0, bool), *flags])
    if not len(joined):
        return "none to test"
    low, high = stats.binomtest(int(joined.sum()), len(joined)).proportion_ci(method="wilson")
    return f"{joined.sum()} of {len(joined)} ({joined.mean():.1%}; {low:.0%} to {high:.0%})"


def describe_false(outcomes: Sequence[Outcome], threshold: float) -> str:
    counts = [int(np.sum(scores >= threshold)) for scores in false_marks(outcomes)]
    if not counts:
        return "none to test"
    low, high = stats.gamma.ppf([0.025, 0.975], [max(sum(counts), 1e-9), sum(counts) + 1])
    return (
        f"{sum(counts)} in {len(counts)} scans ({np.mean(counts):.1f} a scan; "
        f"{low / len(counts):.1f} to {high / len(counts):.1f})"
    )


def _spheres(lesions: list[Lesion]) -> np.ndarray:
    return np.array([(*lesion.centre, lesion.diameter_mm) for lesion in lesions]).reshape(-1, 4)


def _marks(candidates: Candidates) -> np.ndarray:
    return np.column_stack([candidates.centres, special.expit(candidates.logits)])
