"""Training on data as it is distributed, in layouts built from the real scans."""

import json
import math
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import torch

from builders import COMMAND, findings_at, write_series
from lesion_detector import Refusal, Volume, detect
from lesion_detector.context.config import ContextConfig
from lesion_detector.imaging.itk import read_file, write_file
from lesion_detector.imaging.phantom import NODULES
from lesion_detector.imaging.scans import read_scan
from lesion_detector.models.format import read_info
from lesion_detector.models.weights import load_networks
from lesion_detector.review.entry import Decision
from lesion_detector.review.review import Review
from lesion_detector.review.training_case import save_case
from lesion_detector.tables import read_table
from lesion_detector.training import lidc
from lesion_detector.training.deeplesion import KeySlices
from lesion_detector.training.layouts import read_cases
from lesion_detector.training.run import CACHE, train_model
from lesion_detector.training.valdo import ValdoSample
from shared import BODY, BRAIN, LUNG, needs_data

HEADER = "seriesuid,coordX,coordY,coordZ,diameter_mm\n"
QUICK = """
base = "lung"
[cascade]
members = 1
levels = [{ scale = 1, candidates = 10 }]
[screening]
steps = 6
rounds = 3
batch = 8
[discrimination]
steps = 2
rounds = 1
batch = 8
"""


def slab(volume, centre, half):
    first = max(0, round(volume.frame.to_index(centre)[0]) - half)
    return Volume(
        volume.voxels[first : first + 2 * half], volume.frame.regridded((first, 0, 0)).affine
    )


def ball_mask(volume, centre, diameter):
    points = volume.frame.to_patient(np.moveaxis(np.indices(volume.voxels.shape), 0, -1))
    return Volume(
        (np.linalg.norm(points - centre, axis=-1) < diameter / 2).astype(np.uint8), volume.affine
    )


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    (path := tmp_path_factory.mktemp("recipe") / "quick.toml").write_text(QUICK)
    return str(path)


@pytest.fixture(scope="module")
def luna16(tmp_path_factory):
    """Three of its ten folds, each with a slab of one real scan under its real series UID."""
    folder, rows = tmp_path_factory.mktemp("luna16"), []
    scans = read_table(LUNG / "scans/scans.csv", ["id", "seriesuid"])
    uids = dict(zip(scans["id"], scans["seriesuid"], strict=True))
    cases = {it.id[-4:]: it for it in lidc.read_scans(LUNG, ["train", "val"])}
    for number, case in ((0, cases["0004"]), (3, cases["0005"]), (7, cases["0006"])):
        (folder / f"subset{number}").mkdir()
        part = slab(case.volume, case.lesions[0].centre, 8)
        write_file(part, folder / f"subset{number}/{uids[case.id]}.mhd")
        inside = (it for it in case.lesions if it.label and part.contains(it.centre))
        rows += [",".join(map(str, (uids[case.id], *it.centre, it.diameter_mm))) for it in inside]
    (folder / "annotations.csv").write_text(
        HEADER + "\n".join([*rows, "1.2.in.another.fold,0,0,0,5"])
    )
    shutil.copy(LUNG / "luna16/annotations_excluded.csv.gz", folder)
    return folder


@needs_data
def test_luna16_by_fold_with_a_cache_and_an_exact_resume_after_a_kill(luna16, recipe, tmp_path):
    assert [it.split for it in read_cases(luna16, "lung", 7)] == ["val", "train", "test"]
    train_model(recipe, luna16, whole := tmp_path / "whole.safetensors", fold=7)
    assert {"Val scans", "Test scans"} <= read_info(whole).card["figures"].keys()
    assert "LIDC" not in read_info(whole).card["data"]
    assert (tmp_path / "whole.loss.png").is_file() and (tmp_path / "whole.froc.png").is_file()
    cached = {file: file.stat().st_mtime_ns for file in (tmp_path / CACHE).rglob("*.*")}

    broken = tmp_path / "broken.safetensors"
    with subprocess.Popen(
        [COMMAND, "train", recipe, "--data", luna16, "--out", broken, "--fold", "7"]
    ) as run:
        while not list(tmp_path.glob("*.checkpoints/*/screening.pt")) and run.poll() is None:
            time.sleep(0.005)
        run.kill()
    assert not broken.exists()
    train_model(recipe, luna16, broken, fold=7)
    first, second = (load_networks(read_info(it)).state_dict() for it in (whole, broken))
    assert all(torch.equal(first[name], second[name]) for name in first)
    assert len(cached) == 9 and cached == {file: file.stat().st_mtime_ns for file in cached}


@needs_data
def test_a_parents_training_patient_is_never_validated_on_under_another_name(luna16, tmp_path):
    with pytest.raises(Refusal, match="unseen patient"):
        train_model(
            "lung-tune", luna16, tmp_path / "new.safetensors", fold=7, steps=1, parent="lung"
        )


@needs_data
def test_two_processes_under_torchrun(luna16, recipe, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--no-python"]
    loopback = [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    result = subprocess.run(
        [
            *launch,
            *loopback,
            COMMAND,
            "train",
            recipe,
            "--data",
            luna16,
            "--out",
            tmp_path / "new.safetensors",
        ],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("SHA-256") == 1 and result.stderr.count("member-1: step 2") == 1


@needs_data
def test_valdo_with_its_masks(tmp_path):
    for case in ValdoSample(BRAIN).brains("val"):
        subject = case.id.replace("valdo", "sub")
        (folder := tmp_path / "Task2" / subject).mkdir(parents=True)
        part = slab(case.volume, case.lesions[0].centre, 5)
        write_file(part, folder / f"{subject}_space-T2S_desc-masked_T2S.nii.gz")
        write_file(part, folder / f"{subject}_space-T2S_desc-masked_T1.nii.gz")
        write_file(
            ball_mask(part, case.lesions[0].centre, 4), folder / f"{subject}_space-T2S_CMB.nii.gz"
        )
    out = tmp_path / "new.safetensors"
    train_model("microbleed-tune", tmp_path / "Task2", out, steps=1, parent="microbleed")
    card = read_info(out).card
    assert "found 1 of 1" in card["figures"]["After fine-tuning. Val scans"]
    assert card["licence"] == "CC BY-NC-SA 4.0" and card["patients"]["val"][0].startswith("valdo-3")


@pytest.fixture
def plain(phantom, tmp_path):
    (folder := tmp_path / "plain").mkdir()
    for name in "abc":
        write_file(slab(phantom, NODULES[0][0], 8), folder / f"{name}.nrrd")
    return folder


def test_a_plain_folder_with_a_table_a_mask_and_markups(plain):
    centre, diameter = NODULES[0]
    (plain / "annotations.csv").write_text(f"{HEADER}a,-78,22,18,12")
    write_file(ball_mask(read_file(plain / "b.nrrd"), centre, diameter), plain / "b_mask.nii.gz")
    points = [{"position": [78, -22, 18]}]
    markups = {
        "markups": [{"type": "Fiducial", "coordinateSystem": "RAS", "controlPoints": points}]
    }
    (plain / "c.mrk.json").write_text(json.dumps(markups))
    cases = read_cases(plain, "lung", None)
    assert [case.id for case in cases] == ["a", "b", "c"] and {"train", "val"} <= {
        it.split for it in cases
    }
    for (lesion,) in (case.lesions for case in cases):
        assert (*lesion.centre, lesion.diameter_mm) == pytest.approx((*centre, diameter), abs=0.7)


def test_the_chapters_lung_networks_train_into_a_usable_model(plain, tmp_path):
    (plain / "annotations.csv").write_text(HEADER + "".join(f"{it},-78,22,18,12\n" for it in "abc"))
    changes = "[cascade]\nlevels = [{ scale = 1, candidates = 2 }]\n[discrimination]\nbatch = 4"
    (recipe := tmp_path / "small.toml").write_text(f'base = "lung-dou"\n{changes}')
    train_model(str(recipe), plain, out := tmp_path / "new.safetensors", steps=1)
    assert read_info(out).config["screening"]["patch"] == [30, 30, 10]
    assert 1 <= len(detect(plain / "a.nrrd", out, threshold=0)) <= 2


@pytest.mark.parametrize(
    ("rows", "splits", "cause"),
    [
        ("a,78,-22,18,12\nb,78,-22,18,12", "", "look like RAS"),
        ("a,-78,22,18,12\nb,-78,22,99,12", "", "b: the lesion at -78.0, 22.0, 99.0 lies outside"),
        ("a,-78,22,18,12\nd,0,0,0,5", "", "labels for 'd', but no such scan"),
        ("a,-78,22,18,12", "a,p1,train\nb,p1,val\nc,p2,val", "a is in train and b is in val"),
        ("a,-78,22,18,12", "a,p1,train\nb,p2,val", "'c' needs a row"),
    ],
)
def test_wrong_labels_are_named_before_training(plain, recipe, tmp_path, rows, splits, cause):
    (plain / "annotations.csv").write_text(HEADER + rows)
    if splits:
        (plain / "splits.csv").write_text(f"id,patient,split\n{splits}")
    with pytest.raises(Refusal, match=cause):
        train_model(recipe, plain, tmp_path / "new.safetensors")
    assert not list(tmp_path.glob("new*"))


def test_reviews_become_anonymous_cases_that_a_model_learns_from(phantom, tmp_path):
    """The reader rejects a mark that the shipped model is sure of; the new model must doubt it."""
    (cases := tmp_path / "cases").mkdir()
    (kept, _), _, (turned_down, _) = NODULES
    for number, patient in enumerate(("SECRET-1", "SECRET-1", "SECRET-2")):
        write_series(
            slab(phantom, (0, 0, 24), 14 + number), tmp_path / str(number), PatientID=patient
        )
        review = Review.start(
            read_scan(tmp_path / str(number)),
            findings_at([kept, turned_down, (0, 0, 24)], [1, 1, 0.1], diameter_mm=9),
        )
        review.set_note("1", "SECRET")
        review.decide("1", Decision.ACCEPTED)
        review.decide("2", Decision.REJECTED)
        with pytest.raises(Refusal, match="Finish"):
            save_case(review, cases)
        review.finish()
        assert b"SECRET" not in save_case(review, cases).read_bytes().replace(b"\0", b"")
    read = read_cases(cases, "lung", None)
    assert len(read) == 3 and len({(it.patient, it.split) for it in read}) == 2
    assert [it.label for it in read[0].lesions] == [1, 0] and np.allclose(
        read[0].rejected, [turned_down]
    )

    (recipe := tmp_path / "short.toml").write_text(
        'base = "lung-tune"\n[discrimination]\nsteps = 12\nbatch = 16\nlearning_rate = 0.0003'
    )
    train_model(str(recipe), cases, out := tmp_path / "new.safetensors", parent="lung")
    figures = read_info(out).card["figures"]
    assert {"Before fine-tuning. Val scans", "After fine-tuning. Val scans"} <= figures.keys()
    before, after = (
        [
            max((it.probability for it in found if math.dist(it.centre, at) < 3), default=0)
            for at in (kept, turned_down)
        ]
        for found in (detect(phantom, model, threshold=0) for model in ("lung", out))
    )
    assert after[1] < before[1] - 0.1 and after[0] > max(0.5, after[1])


@needs_data
def test_the_body_model_learns_from_reviews(tmp_path):
    """The reader accepts a real lesion and rejects the best false mark, which must then sink."""
    slices = KeySlices(BODY, [])
    (mark,) = slices.marks["000062_01_01_062.png"]
    stack = slices.stack(mark.image, ContextConfig(images=1, slices_per_image=5, slice_mm=5))
    lesion = (*mark.axes.mean(0) * mark.pixel_mm, 10)
    (cases := tmp_path / "cases").mkdir()
    for offset in range(2):  # any difference makes it another patient
        volume = Volume(stack + offset, np.diag([mark.pixel_mm] * 2 + [5, 1]))
        found = detect(volume, "body", threshold=0)
        false = next(it for it in found if math.dist(it.centre, lesion) > 50)
        review = Review.start(
            volume, findings_at([lesion, false.centre], [1, 1], "body", mark.axes_mm.mean())
        )
        review.decide("1", Decision.ACCEPTED)
        review.decide("2", Decision.REJECTED)
        review.finish()
        save_case(review, cases)
    train_model("body-tune", cases, out := tmp_path / "new.safetensors", steps=20, parent="body")
    assert "found 1 of 1" in read_info(out).card["figures"]["After fine-tuning. Val scans"]
    near = [it for it in detect(volume, out, threshold=0) if math.dist(it.centre, false.centre) < 5]
    assert max((it.probability for it in near), default=0) < false.probability - 0.05
