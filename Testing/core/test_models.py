import json
import math
from dataclasses import replace

import pytest
import safetensors.torch
import torch

from lesion_detector import Refusal, Volume, detect
from lesion_detector.api import make_detector
from lesion_detector.context.config import ContextConfig
from lesion_detector.context.network import ContextNetwork
from lesion_detector.hardware import Hardware
from lesion_detector.imaging.itk import read_file
from lesion_detector.models.format import METADATA_KEY, read_info, shipped_models, split
from lesion_detector.models.weights import load_networks, save_model
from lesion_detector.training.recipe import read_recipe
from shared import BRAIN, LUNG, needs_data


@pytest.mark.parametrize("name", shipped_models())
def test_a_shipped_model_is_what_its_recipe_describes(name):
    model, recipe = read_info(name), read_recipe(name)
    assert load_networks(model).config == recipe.config
    assert recipe.card.items() <= model.card.items()
    assert {"data", "licence", "limits", "figures", "credit"} <= model.card.keys()


@pytest.mark.parametrize("name", shipped_models())
def test_no_patient_is_in_two_splits_or_reserved(name):
    patients = [patient for split in read_info(name).card["patients"].values() for patient in split]
    assert len(patients) == len(set(patients)) > 0
    reserved = {"LIDC-IDRI-0007", "LIDC-IDRI-0008", "QIN-LSC-0014", "QIN-LSC-0088"}
    reserved |= {f"LIDC-IDRI-{number:04}" for number in range(0, 1020, 10)}
    assert not set(patients) & (reserved | {f"valdo-{number}" for number in (106, 318, 320, 325)})


@needs_data
@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(
    ("name", "scan", "slices"),
    [
        ("microbleed", BRAIN / "scans/valdo-322.nii.gz", slice(None)),
        ("body", LUNG / "scans/QIN-LUNG-01-0007.nii.gz", slice(50, 62)),
    ],
)
def test_the_tuned_path_agrees_with_plain_float32(name, scan, slices, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    volume = read_file(scan)
    volume = Volume(volume.voxels[slices], volume.affine)
    plain = Hardware(torch.device("cpu"), torch.float32, 2**23)
    expected = make_detector(load_networks(read_info(name)), plain).find(volume)[0][:3]
    findings = detect(volume, name, threshold=0, device=device)
    assert len(expected) == 3
    for finding in expected:
        nearest = min(findings, key=lambda it: math.dist(it.centre, finding.centre))
        assert math.dist(nearest.centre, finding.centre) < 1.5
        assert nearest.probability == pytest.approx(finding.probability, abs=0.03)


@pytest.mark.parametrize(
    ("make", "implied"),
    [
        (lambda: load_networks(read_info("microbleed")), {"screening_weight": 0}),
        (
            lambda: ContextNetwork(ContextConfig(backbone="resnet18", head_width=32)),
            {"anchor_ratios": [0.5, 1, 2], "partner": {}, "partner_share": 0.5},
        ),
    ],
)
def test_format_1_opens_with_the_settings_that_it_implied(tmp_path, make, implied):
    save_model(path := tmp_path / "old.safetensors", networks := make(), "old", 0.5, {})
    config = {key: it for key, it in read_info(path).config.items() if key not in implied}
    path.write_bytes(rewritten(path.read_bytes(), format_version=1, config=config))
    assert load_networks(read_info(path)).config == replace(networks.config, **implied)


def rewritten(content, **changes):
    fields = json.loads(json.loads(split(content)[0])["__metadata__"][METADATA_KEY]) | changes
    return safetensors.torch.save(
        safetensors.torch.load(content), {METADATA_KEY: json.dumps(fields)}
    )


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content[:-1000], "checksum"),
        (lambda content: content[:-9] + b"corrupted", "checksum"),
        (lambda content: b"", "not a LesionDetector model"),
        (lambda content: content[:500], "damaged"),
        (lambda content: rewritten(content, format_version=99), "newer"),
        (lambda content: rewritten(content, kind="other"), "cannot run"),
        (lambda content: rewritten(content, config={}), "architecture"),
    ],
)
def test_a_bad_model_file_is_refused(tmp_path, damage, cause):
    (path := tmp_path / "bad.safetensors").write_bytes(
        damage(shipped_models()["lung"].read_bytes())
    )
    with pytest.raises(Refusal, match=f"bad.safetensors.*{cause}"):
        load_networks(read_info(path))
