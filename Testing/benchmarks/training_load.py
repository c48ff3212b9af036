"""Training throughput against the bare network, and memory with as many scans as LUNA16 has."""

import os
import re
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.inputs import timed
from lesion_detector import Volume
from lesion_detector.cascade.network import PatchNetwork, channels_last
from lesion_detector.hardware import choose_hardware
from lesion_detector.imaging.itk import write_file
from lesion_detector.imaging.scans import Scan
from lesion_detector.training import lidc
from lesion_detector.training.cases import Case
from lesion_detector.training.loop import fit
from lesion_detector.training.recipe import read_recipe
from lesion_detector.training.sampling import Sampler
from lesion_detector.training.scenes import make_scenes
from shared import LUNG

COUNTS = (100, 888)


def private_gib():
    """Mapped cache pages are left out: the system takes them back when it needs to."""
    return int(re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 2**20


def main():
    recipe, rng = read_recipe("lung").capped(25), np.random.default_rng(0)
    config, schedule = recipe.cascade.discrimination, recipe.discrimination
    case = next(it for it in lidc.read_scans(LUNG, ["train"]) if it.id.endswith("0004"))
    first = round(case.volume.frame.to_index(case.lesions[0].centre)[0]) - 16
    part = Volume(
        case.volume.voxels[first : first + 32], case.volume.frame.regridded((first, 0, 0)).affine
    )
    with tempfile.TemporaryDirectory() as name:
        folder, cases = Path(name), []
        write_file(part, folder / "scan.nrrd")
        for count in COUNTS:
            for number in range(len(cases), count):
                os.link(folder / "scan.nrrd", path := folder / f"{number}.nrrd")
                cases.append(
                    Case(path.stem, path.stem, "train", Scan(path.stem, path), case.lesions[:1])
                )
            sampler = Sampler(
                make_scenes(cases, recipe.cascade, folder / "cache"),
                recipe,
                config,
                schedule,
                lambda *_: None,
            )
            batches = [sampler(rng) for _ in range(10)]
            print(f"{count} scans: {private_gib():.2f} GiB")

        network, hardware = PatchNetwork(config), choose_hardware()
        channels_last(network.to(hardware.device))

        def seconds(name, draw):
            options = {"hardware": hardware, "seed": [0], "checkpoint": folder / name, "draw": draw}
            return timed(
                lambda: fit(
                    network,
                    schedule,
                    loss_of=lambda it: network(it[0].to(hardware.device)).square().mean(),
                    **options,
                )
            )

        ready = [it.contiguous() for it in batches[0]]
        seconds("warm", lambda rng: ready)
        # In turns, so that a busy spell of the machine falls on both.
        turns = [
            (seconds(f"bare {turn}", lambda rng: ready), seconds(f"fed {turn}", sampler))
            for turn in range(5)
        ]
        bare, fed = np.median(turns, axis=0)
        print(
            f"{schedule.steps * schedule.batch / fed:.0f} patches a second,",
            f"{bare / fed:.0%} of the bare network's",
        )


if __name__ == "__main__":
    main()
