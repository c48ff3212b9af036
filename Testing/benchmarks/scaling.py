"""Memory over a long cohort, and time and memory on a scan of ten times the usual size."""

import os
import resource
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.inputs import stretched, timed
from lesion_detector import Volume, cohort, detect
from lesion_detector.imaging.itk import write_file
from lesion_detector.imaging.scans import find_scans, read_scan
from lesion_detector.models.format import read_info
from shared import unpack_series


def peak_gib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main():
    with tempfile.TemporaryDirectory() as name:
        chest, folder = read_scan(unpack_series(Path(name))), Path(name) / "cohort"
        folder.mkdir()
        write_file(Volume(chest.voxels[80:100], chest.affine), folder / "0.nrrd")
        for number in range(1, 200):
            os.link(folder / "0.nrrd", folder / f"{number}.nrrd")
        job = cohort.Job(model := read_info("lung"), model.threshold, "auto", ())
        for count, result in enumerate(cohort.run(find_scans([folder]), job, folder / "out"), 1):
            assert result.status == "done"
            if count in (10, 50, 200):
                print(f"peak after {count} scans: {peak_gib():.2f} GiB")
    usual = stretched(chest, (256, 512, 512))
    seconds = timed(lambda: detect(usual), 3)
    # Five chests end to end, at twice the slices: five times the lung, ten times the voxels.
    voxels = np.concatenate([usual.voxels.repeat(2, 0)] * 5)
    large = Volume(voxels, usual.frame.regridded(0, (0.5, 1, 1)).affine)
    ratio = timed(lambda: detect(large)) / seconds
    print(f"ten times the voxels: {ratio:.1f} times as long, peak {peak_gib():.2f} GiB")


if __name__ == "__main__":
    main()
