"""What a user waits for: commands, clicks, keys, reading, measuring, exports and evaluation."""

import os
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.inputs import timed
from builders import command, findings_at
from lesion_detector.tables import read_table
from shared import LUNG, unpack_series

LOOKING_SECONDS = 5  # from choosing a model to the first click


def time_command(model, file, device):
    """Warm is what each further scan adds to one command."""
    with tempfile.TemporaryDirectory(dir=file.parent) as name:
        copies = [Path(name) / f"{number}.nrrd" for number in range(3)]
        for copy in copies:
            os.link(file, copy)

        def detect(scans):
            options = "--model", model, "--device", device, "--out", f"{name}/{len(scans)}"
            return timed(lambda: command("detect", *scans, *options, check=True))

        one, three = detect(copies[:1]), detect(copies)
    print(f"  command line: cold {one:.2f} s, warm {(three - one) / 2:.2f} s", flush=True)


def open_panel(host, model):
    opening = timed(lambda: (host.load_module(), host.enter()))
    panel = host.widget.panel
    panel.detect.model.currentIndex = panel.detect.model.findData(model)
    looked_until = time.perf_counter() + LOOKING_SECONDS
    host.wait_until(lambda: time.perf_counter() > looked_until)
    return panel, opening


def click_detect(host, panel):
    """The wait, and the longest time for which the window did not answer."""
    ticks = [time.perf_counter()]
    host.click(panel.detect.detect_button)
    host.wait_until(lambda: ticks.append(time.perf_counter()) or panel.detect.idle.visible)
    assert panel.review.session
    return f"{ticks[-1] - ticks[0]:.2f} s (longest pause {1000 * np.diff(ticks).max():.0f} ms)"


def time_panel(model, file, folder):
    import slicer

    from host.application import Host

    host = Host(folder)
    slicer.util.loadVolume(file)
    panel, _ = open_panel(host, model)
    print(f"  panel: first click {click_detect(host, panel)}, second {click_detect(host, panel)}")
    host.widget.cleanup()


def time_evaluate(folder):
    tables = LUNG / "luna16"
    listed = read_table(tables / "deeplung_ids.csv.gz", ["short_id", "seriesuid"])
    uids = dict(zip(listed["short_id"], listed["seriesuid"], strict=True))
    names = ["seriesuid", "coordX", "coordY", "coordZ", "probability"]
    rows = read_table(tables / "deeplung_dpn26.tsv.gz", names).rows()
    lines = [names, *([uids[it["seriesuid"]], *list(it.values())[1:]] for it in rows)]
    (found := folder / "found.csv").write_text("\n".join(map(",".join, lines)))
    arguments = (
        *("evaluate", found, "--truth", tables / "annotations.csv.gz"),
        *("--ignore", tables / "annotations_excluded.csv.gz"),
        *("--scans", tables / "seriesuids.csv.gz"),
    )
    print(f"evaluate, all of LUNA16: {timed(lambda: command(*arguments, check=True), 3):.2f} s")


def time_reviewing(folder, series):
    from host import dicom
    from host.application import Host
    from lesion_detector.review.exports import SUFFIXES, render
    from lesion_detector.review.measure import measure

    host = Host(folder)
    node = dicom.load_series(series.glob("*.dcm"))
    panel, opening = open_panel(host, "lung")
    print(f"opening the panel: {opening:.2f} s")
    click_detect(host, panel)
    review = panel.review.session.with_slice_numbers()
    entry = next(iter(review.entries.values()))
    measuring = timed(lambda: measure(review.volume, entry.centre, entry.diameter_mm, "lung"), 5)
    print(f"measuring a finding: {1000 * measuring:.0f} ms")
    for kind in SUFFIXES:
        print(f"export, {kind}: {1000 * timed(lambda it=kind: render(review, it), 3):.0f} ms")

    rng = np.random.default_rng(0)
    points = review.volume.frame.to_patient(
        rng.uniform(0.2, 0.8, (500, 3)) * review.volume.voxels.shape
    )
    host.review(node, findings_at(points, rng.uniform(0.9, 1, 500), diameter_mm=4))
    keys = [1000 * timed(lambda key=key: host.press(key, settle=False)) for key in "AXNAXPU" * 30]
    print(
        f"key to next finding of {len(panel.review.table.ids)}: median {np.median(keys):.0f} ms, "
        f"95th percentile {np.percentile(keys, 95):.0f} ms"
    )
    host.widget.cleanup()


def main():
    from lesion_detector.imaging.scans import read_scan

    with tempfile.TemporaryDirectory() as name:
        series = unpack_series(folder := Path(name))
        print(f"--help: {timed(lambda: command('--help', check=True), 3):.2f} s")
        print(f"reading 133 DICOM slices: {timed(lambda: read_scan(series), 3):.2f} s")
        for model in ("lung", "body"):
            arguments = "detect", series, "--model", model, "--out", folder / model
            seconds = timed(lambda it=arguments: command(*it, check=True))
            print(f"cold detect on them, {model}: {seconds:.2f} s")
        time_evaluate(folder)
        time_reviewing(folder, series)


if __name__ == "__main__":
    main()
