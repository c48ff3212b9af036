import csv
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import ndimage

from lesion_detector import Refusal, Volume, detect
from lesion_detector.cascade.loss import decode
from lesion_detector.hardware import choose_hardware
from lesion_detector.models.format import read_info
from lesion_detector.training.cases import Case, Lesion
from lesion_detector.training.crops import CropSampler, key_slices_of
from lesion_detector.training.loop import fit
from lesion_detector.training.recipe import Schedule, read_recipe
from lesion_detector.training.run import train_model
from lesion_detector.training.sampling import Sampler
from lesion_detector.training.scenes import make_scenes
from shared import BODY, LUNG, needs_data


def test_targets_point_at_the_lesion_in_every_augmented_patch():
    centre, recipe = np.array([30.3, 33.8, 28.4]), read_recipe("lung")
    distance = np.linalg.norm(np.indices((64, 64, 64)).T - centre[::-1], axis=-1).T
    volume = Volume(np.interp(distance, (4.5, 5.5), (200, -900)), np.eye(4))
    case = Case("ball", "ball", "train", volume, [Lesion(centre, 10)], whole=False)
    network = recipe.cascade.screening
    sampler = Sampler(
        make_scenes([case], recipe.cascade), recipe, network, recipe.screening, lambda *_: None
    )
    patches, labels, targets = sampler(np.random.default_rng(0))
    offsets, diameters = decode(targets.numpy(), network.shape)
    errors, ratios = [], []
    for row in np.flatnonzero(labels):
        parts, _ = ndimage.label(patches[row, 0] > 0)
        ball = np.argwhere(parts == parts[tuple((13.5 + offsets[row]).round().astype(int))])
        errors.append(np.linalg.norm(ball.mean(0) - 13.5 - offsets[row]))
        ratios.append(np.cbrt(6 * len(ball) / np.pi) / diameters[row])
    assert len(errors) > 10 and max(errors) < 0.6 and np.allclose(ratios, 1, atol=0.1)


def test_key_slices_of_a_scan_give_boxes_around_its_lesions_in_every_crop():
    points = np.moveaxis(np.indices((40, 120, 120)), 0, -1)[..., ::-1] * (1, 1, 2.5)
    accepted, undecided = (
        Lesion(np.array([40.0, 70, 50]), 16),
        Lesion(np.array([80.0, 50, 50]), 10, 0),
    )
    inside = np.linalg.norm(points - accepted.centre, axis=-1) < 8
    voxels = np.where(inside, 200, np.where(points[..., 0] < 4, -1000, 40))
    voxels += np.random.default_rng(0).integers(-9, 10, voxels.shape)
    case = Case("a", "a", "train", Volume(voxels, np.diag([1, 1, 2.5, 1])), [accepted, undecided])
    recipe = read_recipe("body")
    recipe = replace(recipe, crops=replace(recipe.crops, contrast=0, inserted_share=0))
    through, *others = key_slices_of(*make_scenes([case], recipe.context), recipe.context)
    assert not others[0].lesions
    margin = recipe.context.box_margin_mm / recipe.context.pixel_mm * np.array([-1, -1, 1, 1])
    batch = CropSampler([through], recipe)(np.random.default_rng(0))
    for stack, (box,) in zip(batch.stacks, batch.truth, strict=True):
        rows, columns = np.nonzero(stack[0].numpy() > 1.2)  # halfway from 40 to 200 HU
        bright = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
        assert np.allclose(bright + margin, box, atol=2)
    assert sum(map(len, batch.ignored))


def test_an_empty_table_clears_that_of_the_base(tmp_path):
    (path := tmp_path / "alone.toml").write_text('base = "body"\n[context]\npartner = {}')
    assert read_recipe("body").context.partner
    assert read_recipe(path).context == replace(read_recipe("body").context, partner={})


def test_multipliers_scale_a_layers_rate_or_freeze_it(tmp_path):
    network = torch.nn.ModuleDict({it: torch.nn.Linear(1, 1) for it in ("plain", "fast", "kept")})
    before = [it.weight.item() for it in network.values()]
    settings = {"optimiser": "sgd", "cuts": [1], "multipliers": {"fast": 3, "kept": 0}}
    fit(
        network,
        Schedule(steps=1, rounds=1, batch=1, learning_rate=0.1, weight_decay=0, **settings),
        draw=lambda rng: torch.ones(1),
        loss_of=lambda batch: sum(it.weight.sum() for it in network.values()),
        hardware=choose_hardware("cpu"),
        seed=[1],
        checkpoint=tmp_path / "network.pt",
    )
    after = [it.weight.item() for it in network.values()]
    assert np.subtract(before, after) == pytest.approx([0.1, 0.3, 0], abs=1e-6)


def test_an_interrupted_run_resumes_exactly_with_or_without_loaders(tmp_path, monkeypatch):
    def train(checkpoint, stop_at=None):
        def before_round(number):
            if number == stop_at:
                raise KeyboardInterrupt

        torch.manual_seed(0)
        network = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(4, 1))
        fit(
            network,
            Schedule(steps=12, rounds=3, batch=8, learning_rate=0.1, weight_decay=0.01),
            draw=lambda rng: torch.tensor(rng.random((8, 4))).float(),
            loss_of=lambda batch: network(batch).square().mean(),
            hardware=choose_hardware("cpu"),
            seed=[1],
            checkpoint=tmp_path / checkpoint,
            before_round=before_round,
        )
        return network[1].weight

    with pytest.raises(KeyboardInterrupt):
        train("broken.pt", stop_at=2)
    resumed = train("broken.pt", stop_at=0)
    monkeypatch.setenv("LESION_DETECTOR_LOADERS", "1")
    assert torch.equal(resumed, train("whole.pt"))


@needs_data
def test_training_and_fine_tuning_write_usable_models(tmp_path, phantom):
    """On a few patients, in the layout that the shipped weights were made from."""
    data, patients = tmp_path / "lung", {f"LIDC-IDRI-{number:04}" for number in (28, 16, 6)}
    shutil.copytree(
        LUNG, data, copy_function=lambda source, target: Path(target).symlink_to(source)
    )
    for name, column in (("scans/scans.csv", "id"), ("nodules/index.csv", "patient")):
        header, *rows = csv.reader((LUNG / name).read_text().splitlines())
        (data / name).parent.chmod(0o755)
        (data / name).unlink()
        kept = [header, *(row for row in rows if row[header.index(column)] in patients)]
        (data / name).write_text("\n".join(map(",".join, kept)))
    train_model("lung", data, out := tmp_path / "new.safetensors", steps=2, parent="lung")
    card = read_info(out).card
    assert card["patients"]["train"] == read_info("lung").card["patients"]["train"]
    assert card["patients"]["val"] == ["LIDC-IDRI-0006"]
    assert len(detect(phantom, out, threshold=0.5)) >= 3 and not list(
        tmp_path.glob("*.checkpoints")
    )
    with pytest.raises(Refusal, match="never overwrites"):
        train_model("lung", data, out, parent=str(out))


@needs_data
def test_fine_tuning_the_body_model_on_deeplesions_own_layout(tmp_path):
    train_model("body", BODY, out := tmp_path / "new.safetensors", steps=1, parent="body")
    assert "at 4" in read_info(out).card["figures"]["16-bit val and test slices"]


@pytest.mark.parametrize(
    ("recipe", "cause"), [("liver", "no such recipe"), ("lung", "not laid out")]
)
def test_bad_requests_are_refused(tmp_path, recipe, cause):
    with pytest.raises(Refusal, match=cause):
        train_model(recipe, tmp_path, tmp_path / "new.safetensors")
    assert not list(tmp_path.iterdir())
