"""Times each model through each interface, with the baselines in the same run.

./run benchmark speed [--device cuda] [PART...]

The parts are lung, microbleed, body, paper-3dce, reviewing and training. Each runs in its own
process, so that it starts cold and its peak memory is its own. Use a quiet Linux machine.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import interfaces
from benchmarks.inputs import SIZES, scan_for, timed
from lesion_detector import Volume
from lesion_detector.imaging.itk import read_file, write_file
from shared import SHARED

PEERS = {"lung": "monai", "microbleed": "microbleed", "body": "3dce", "paper-3dce": "3dce"}
MODULES = {"reviewing": "benchmarks.interfaces", "training": "benchmarks.training_load"}


def time_python(model, file, device):
    """From an array, with and without the imports and the loading of the model."""
    scan, detectors = read_file(file), []

    def load():
        from lesion_detector import api
        from lesion_detector.hardware import choose_hardware
        from lesion_detector.models.format import read_info

        if model != "paper-3dce":
            return api.load_detector(read_info(model), device)
        from lesion_detector.context.config import ContextConfig
        from lesion_detector.context.network import ContextNetwork

        # Random weights, like the baseline's.
        return api.make_detector(ContextNetwork(ContextConfig()), choose_hardware(device))

    def find():
        detectors[0].find(Volume(scan.voxels, scan.affine))

    cold = timed(lambda: detectors.append(load())) + timed(find)
    warm = timed(find, 1 if cold > 10 else 3)
    from benchmarks import stages

    shown = f"cold {cold:.2f} s, warm {warm:.2f} s, peak {stages.peak_gib():.2f} GiB"
    print(f"  Python: {shown} ({detectors[0].hardware})")
    if file.stem == "usual" and model != "paper-3dce":
        stages.report(detectors[0], scan)


def output(*arguments):
    run = [sys.executable, *map(str, arguments)]
    text = subprocess.run(run, check=True, stdout=subprocess.PIPE, text=True).stdout
    print(text, end="", flush=True)
    return text


def time_model(model, device, folder, baselines):
    for size in ("usual",) if model == "paper-3dce" else SIZES:
        scan, file = scan_for(model, size, folder), folder / f"{size}.nrrd"
        print(f"{model}, {size}: {' x '.join(map(str, scan.voxels.shape[::-1]))}", flush=True)
        write_file(scan, file)
        alone = "-m", "benchmarks.speed", model, "--device", device, "--file", file, "--through"
        ours = output(*alone, "python")
        if model != "paper-3dce":
            interfaces.time_command(model, file, device)
            output(*alone, "panel")
        if size == "usual":
            if (peer := PEERS[model]) not in baselines:
                baselines[peer] = output(SHARED / "tools/time_peers.py", peer, "--device", device)
            theirs, warm = (
                float(re.search(r"(?:median|warm) ([\d.]+)", it)[1])
                for it in (baselines[peer], ours)
            )
            print(f"  {theirs / warm:.1f} times as fast as {peer}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*PEERS, *MODULES])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--through", choices=["python", "panel"], help="one interface, on --file")
    parser.add_argument("--file", type=Path)
    options, baselines = parser.parse_args(), {}
    if options.device == "cpu":  # the panel and training choose their own
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    for part in options.parts:
        with tempfile.TemporaryDirectory() as name:
            if options.through == "python":
                time_python(part, options.file, options.device)
            elif options.through == "panel":
                interfaces.time_panel(part, options.file, Path(name))
            elif part in PEERS:
                time_model(part, options.device, Path(name), baselines)
            else:
                output("-m", MODULES[part])
    if options.device != "cpu" and not options.through:
        output("-m", "pytest", "-q", "-k", "cuda")


if __name__ == "__main__":
    main()
