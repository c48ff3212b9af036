"""`lesion-detector evaluate`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import Refusal
from ..evaluation.froc import Froc, paired_difference
from ..evaluation.submission import Run, read_runs

BREAKDOWN_RATE = {"scan": 1.0, "image": 4.0}


def run_evaluate(
    findings: list[Path],
    truth: Path,
    *,
    ignore: Path | None,
    scans: Path | None,
    iobb: bool,
    threshold: float | None,
    plot: Path | None,
    gallery: Path | None,
    images: Path | None,
    as_json: bool,
) -> None:
    """The first of `findings` is reported in full; the others are compared with it."""
    run, *others = read_runs(findings, truth, ignore, scans, iobb)
    if gallery and (threshold is None or not images):
        raise Refusal("--gallery needs --threshold and --images")
    curve = run.curve()
    report = _fields(curve) | {"groups": {it: _fields(run.curve(it)) for it in sorted(run.groups)}}
    if threshold is not None:
        report["operating_point"] = run.at(threshold)
    if others:
        pairs = zip(findings[1:], others, strict=True)
        report["compared"] = {str(path): paired_difference(it.curve(), curve) for path, it in pairs}
    if plot:
        from ..evaluation.plots import plot_frocs

        rates = np.geomspace(run.rates[0], run.rates[-1], 49).tolist()
        runs = zip(findings, (run, *others), strict=True)
        plot_frocs({str(path): it.curve(rates=rates) for path, it in runs}, run.unit, plot)
    if gallery and images and threshold is not None:
        from ..evaluation.gallery import write_gallery

        write_gallery(run, threshold, images, gallery)
    if as_json:
        print(json.dumps(report, indent=1))
    else:
        _print(report, run, listed=scans is not None)


def _print(report: dict[str, Any], run: Run, listed: bool) -> None:
    counted = "" if listed else " named in the findings or the truth (--scans gives the full list)"
    print(f"{report['lesions']} lesions in {report['scans']} {run.unit}s{counted}")
    print(f"{f'False positives per {run.unit}':>32}  Sensitivity  95% interval")
    for rate, value in report["sensitivity"].items():
        _row(rate, value, report["intervals"][rate])
    _row("CPM" if run.unit == "scan" else "mean", report["cpm"], report["cpm_interval"])
    rate = f"{BREAKDOWN_RATE[run.unit]:g}"
    if report["groups"]:
        print(f"At {rate} per {run.unit}:")
    for name, group in report["groups"].items():
        _row(
            name,
            group["sensitivity"][rate],
            group["intervals"][rate],
            f"  {group['lesions']} lesions",
        )
    if point := report.get("operating_point"):
        precision = "undefined" if point["precision"] is None else f"{point['precision']:.3f}"
        print(
            f"At a threshold of {point['threshold']:g}: sensitivity {point['sensitivity']:.3f}, "
            f"precision {precision}, {point['false_positives']:.2f} false positives per {run.unit}"
        )
    for path, it in report.get("compared", {}).items():
        low, high = it["interval"]
        print(
            f"{path}: mean sensitivity {it['cpm']:.3f}, "
            f"a difference of {it['difference']:+.3f} ({low:+.3f} to {high:+.3f}, paired)"
        )


def _row(name: str, value: float, interval: tuple[float, float], note: str = "") -> None:
    print(f"{name:>32}  {value:>11.3f}  {interval[0]:.3f} to {interval[1]:.3f}{note}")


def _fields(curve: Froc) -> dict[str, Any]:
    by_rate = {
        name: {f"{rate:g}": it for rate, it in getattr(curve, name).items()}
        for name in ("sensitivity", "intervals")
    }
    return by_rate | {
        name: getattr(curve, name) for name in ("cpm", "cpm_interval", "lesions", "scans")
    }
