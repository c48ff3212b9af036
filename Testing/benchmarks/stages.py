"""Each stage's time and peak memory, and how near it comes to what the machine allows.

A stage's floor is its arithmetic at the best rate of a large convolution, or its arguments and
results at the rate of a plain copy, whichever takes longer.
"""

import collections
import contextlib
import dataclasses
import functools
import re
import time
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.inputs import timed
from lesion_detector import Volume
from lesion_detector.cascade import detector as cascade
from lesion_detector.cascade import grid


def peak_gib():
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 2**20


def reset_peak():
    Path("/proc/self/clear_refs").write_text("5")


def limits(hardware):
    """Operations and bytes a second."""
    on = {"device": hardware.device, "dtype": hardware.dtype}
    images, kernels = (
        torch.ones(shape, **on).to(memory_format=torch.channels_last)
        for shape in ((256 if hardware.device.type == "cuda" else 8, 256, 66, 66), (256, 256, 3, 3))
    )
    source, target = torch.ones(2, 2**26, device=hardware.device)
    convolving, copying = (
        min(timed(lambda it=it: it().view(-1)[0].item()) for _ in range(5))
        for it in (
            lambda: torch.conv2d(images, kernels).permute(0, 2, 3, 1),
            lambda: target.copy_(source),
        )
    )
    return 2 * len(images) * 64**2 * kernels.numel() / convolving, 2 * source.nbytes / copying


def hooks(detector):
    """Each stage's name, with the owner and the name of the function that does it."""
    if not isinstance(detector, cascade.Cascade):
        from lesion_detector.context import detector as context

        return [
            ("resampling", vars(context), "prepare_slices"),
            *((it.config.backbone, it, "encode") for it in detector.members),
            *(("proposals and heads", it, "boxes") for it in detector.members),
            ("linking", vars(context), "link"),
        ]
    return [
        ("organ mask", grid.ORGAN_FINDERS, detector.config.organ),
        *(("normalising", vars(grid), it) for it in ("trimmed_range", "brain_level", "_spread")),
        ("resampling", vars(grid), "resample"),
        ("screening", vars(cascade), "score_volume"),
        ("peaks", vars(cascade), "find_peaks"),
        ("discrimination", vars(cascade), "judge"),
    ]


def size_in_bytes(value):
    if isinstance(value, np.ndarray | torch.Tensor):
        return value.nbytes
    if dataclasses.is_dataclass(value):
        value = list(vars(value).values())
    return sum(map(size_in_bytes, value)) if isinstance(value, list | tuple) else 0


def report(detector, scan):
    totals = collections.defaultdict(collections.Counter)

    def timing(total, function, *arguments):
        reset_peak()
        started = time.perf_counter()
        result = function(*arguments)
        if detector.hardware.device.type == "cuda":
            torch.cuda.synchronize()
        total["seconds"] += time.perf_counter() - started
        total["peak"] = max(total["peak"], peak_gib())
        return result

    def counting(total, function, *arguments):
        with FlopCounterMode(display=False) as counter:
            result = function(*arguments)
        total.update(operations=counter.get_total_flops(), bytes=size_in_bytes([arguments, result]))
        return result

    def search(wrapper):
        with contextlib.ExitStack() as stack:
            for stage, owner, name in hooks(detector):
                members = owner if isinstance(owner, dict) else vars(owner)
                function = members.get(name) or getattr(owner, name)
                wrapped = functools.partial(wrapper, totals[stage], function)
                stack.enter_context(mock.patch.dict(members, {name: wrapped}))
            return timed(lambda: detector.find(Volume(scan.voxels, scan.affine)))

    whole = search(timing)
    search(counting)
    arithmetic, memory = limits(detector.hardware)
    print(f"  limits: {arithmetic / 1e12:.2f} TFLOP/s and {memory / 1e9:.0f} GB/s")
    for stage, total in totals.items():
        if seconds := total["seconds"]:
            floors = {
                "arithmetic": total["operations"] / arithmetic,
                "memory": total["bytes"] / memory,
            }
            bound = max(floors, key=floors.get)
            print(
                f"  {stage}: {1000 * seconds:.0f} ms, {floors[bound] / seconds:.0%} of the {bound}",
                f"limit, peak {total['peak']:.2f} GiB",
            )
    print(f"  the rest: {1000 * (whole - sum(it['seconds'] for it in totals.values())):.0f} ms")
