"""Training a context network, and measuring it on key slices and whole scans."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from ..context.backbones import start_from
from ..context.detector import ContextDetector
from ..context.network import ContextNetwork
from ..context.slices import prepare_slices
from ..errors import Refusal, Unsuitable
from ..evaluation.boxes import match_boxes
from ..evaluation.froc import Froc, froc, threshold_for
from ..hardware import Hardware
from ..imaging.scans import find_scans
from .crops import Batch
from .deeplesion import KeySlices
from .loop import fit
from .recipe import ContextRecipe


def train_context(
    recipe: ContextRecipe,
    batches: Callable[[np.random.Generator], Batch],
    hardware: Hardware,
    checkpoints: Path,
    parent: ContextNetwork | None = None,
) -> ContextNetwork:
    torch.manual_seed(recipe.seed)
    network = parent or ContextNetwork(recipe.context)
    if not parent:
        for member in network.members:
            start_from(member.backbone, _imagenet(member.backbone.imagenet))
    network.to(hardware.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def loss_of(batch: Batch) -> torch.Tensor:
        truth, ignored = ([it.to(hardware.device) for it in boxes] for boxes in batch[1:])
        stacks = batch.stacks.to(hardware.device)
        losses = (member(stacks, truth, ignored).values() for member in network.members)
        return torch.stack([loss for own in losses for loss in own]).sum()

    fit(
        network,
        recipe.schedule,
        draw=batches,
        loss_of=loss_of,
        hardware=hardware,
        seed=[recipe.seed],
        checkpoint=checkpoints / "network.pt",
    )
    return network


def find_boxes(detector: ContextDetector, slices: KeySlices, name: str) -> np.ndarray:
    """One key slice's boxes, in its own 0-based pixels."""
    volume = slices.volume(name, detector.config)
    values, frame = prepare_slices(volume, detector.config, detector.hardware.device)
    key = detector.config.slices // 2
    boxes = next(detector.boxes(values, range(key, key + 1)))
    corners = boxes[:, :4].reshape(-1, 2)[:, ::-1] - 0.5
    pixels = volume.frame.to_index(frame.to_patient(np.insert(corners, 0, 0, axis=1)))[:, :0:-1]
    return np.column_stack([pixels.reshape(-1, 4), boxes[:, 4]])


def key_slice_figures(
    detector: ContextDetector, slices: KeySlices, splits: dict[str, list[str]]
) -> tuple[dict[str, str], dict[str, Froc]]:
    """The card's figures, and the validation curve."""
    found = {
        name: find_boxes(detector, slices, name) for names in splits.values() for name in names
    }

    def curve(names: Iterable[str], criterion: str = "iou") -> Froc | None:
        names = list(names)
        if not names:
            return None
        truth = (np.array([mark.box for mark in slices.marks[name]]) for name in names)
        hits, false = zip(
            *(
                match_boxes(found[name], boxes, criterion)
                for name, boxes in zip(names, truth, strict=True)
            ),
            strict=True,
        )
        patients = [slices.marks[name][0].patient for name in names]
        return froc(hits, false, (0.5, 1, 2, 4, 8), groups=patients)

    def describe(names: Iterable[str], criterion: str = "iou") -> str:
        measured = curve(names, criterion)
        return measured.describe("image") if measured else "None to test."

    validation = curve(splits["val"])
    return {
        "Val and test slices, IoU 0.5": describe(found),
        **{
            f"{split.capitalize()} slices, IoU 0.5": describe(names)
            for split, names in splits.items()
        },
        "Val and test slices, IoBB 0.5": describe(found, "iobb"),
        "Val and test slices, less lung lesions": describe(
            it for it in found if slices.marks[it][0].kind != "lung"
        ),
        "16-bit val and test slices": describe(filter(slices.is_16_bit, found)),
    }, {"Validation": validation} if validation else {}


def choose_threshold(
    detector: ContextDetector, folders: Sequence[Path], per_scan: float, default: float
) -> tuple[float, str]:
    """The threshold that leaves `per_scan` findings in the whole CTs of `folders`, on average."""
    scans = []
    for scan in find_scans(folders):
        try:
            if not scan.problem:
                scans.append(np.array([it.probability for it in detector.find(scan.read())[0]]))
        except Unsuitable:
            continue
    if not scans:
        return default, "Not measured: no whole CT was given to set the default threshold."
    threshold = threshold_for(scans, per_scan)
    counts = ", ".join(str(np.sum(scan >= threshold)) for scan in scans)
    return (
        threshold,
        f"{counts} in the {len(scans)} unlabelled whole CTs that set the default threshold.",
    )


def _imagenet(repository: str) -> dict[str, torch.Tensor]:
    try:
        from huggingface_hub import hf_hub_download

        return safetensors.torch.load_file(hf_hub_download(repository, "model.safetensors"))
    except (ImportError, OSError) as error:
        raise Refusal(
            f"{repository} could not be downloaded through huggingface_hub: {error}"
        ) from error
