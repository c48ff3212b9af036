import json
import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from builders import command
from lesion_detector import Refusal, Volume, detect
from lesion_detector.context.backbones import Vgg16, start_from
from lesion_detector.context.config import ContextConfig
from lesion_detector.context.dense_loss import dense_losses
from lesion_detector.context.detector import ContextDetector
from lesion_detector.context.linking import agreed, link
from lesion_detector.context.network import ContextNetwork
from lesion_detector.context.slices import around, normalised, prepare_slices
from lesion_detector.evaluation.boxes import match_boxes, overlaps
from lesion_detector.evaluation.deeplesion import read_bookmarks
from lesion_detector.evaluation.gallery import write_gallery
from lesion_detector.evaluation.submission import read_runs
from lesion_detector.hardware import Hardware
from lesion_detector.imaging.frame import Frame
from lesion_detector.review.measure import measure
from lesion_detector.training.blobs import insert_blob
from lesion_detector.training.deeplesion import KeySlices
from lesion_detector.training.recipe import read_recipe
from shared import BODY, needs_data

PLAIN = Hardware(torch.device("cpu"), torch.float32, 2**16)
SMALL = ContextConfig(backbone="resnet18", head_width=32, proposals=[100, 10])


def test_the_papers_network():
    config = read_recipe("body-yan").context
    assert config == ContextConfig()
    network = ContextNetwork(config)
    features, maps = network.encode(torch.zeros(3, 3, 64, 48))
    assert (features.shape, maps.shape) == ((3, 512, 8, 6), (3, 490, 8, 6))
    assert sum(isinstance(it, torch.nn.Conv2d) for it in network.backbone.modules()) == 13
    assert network.fc7[1].weight.shape == (2048, 7 * 7 * 10 * 3)
    assert network.rpn.anchor_generator.num_anchors_per_location() == [15]


@pytest.mark.parametrize(
    "variant",
    [
        {"images": 1, "slices_per_image": 1},
        {"images": 1},
        {"images": 1, "slices_per_image": 11},
        {"images": 1, "head": "roi-pool"},
        {"images": 9},
        {"backbone": "convnext", "sampled_anchors": 0, "anchor_pixels": [28], "anchor_ratios": [1]},
    ],
)
def test_every_variant_has_four_losses_that_reach_every_slice(variant):
    torch.manual_seed(0)
    network = ContextNetwork(replace(SMALL, training_proposals=[100, 20], **variant))
    stacks = torch.randn(2, network.config.slices, 64, 64, requires_grad=True)
    none = torch.empty(0, 4)
    losses = network(stacks, [torch.tensor([[20.0, 18, 41, 44]]), none], [none, none])
    assert len(losses) == 4 and all(0 < loss < 100 for loss in losses.values())
    sum(losses.values()).backward()
    assert stacks.grad[0].flatten(1).abs().sum(1).all()


def test_the_dense_loss_raises_lesions_lowers_background_and_leaves_ignored_boxes():
    centres = torch.tensor([[20.0, 20], [60, 20], [100, 20]])
    anchors, logits = torch.hstack([centres - 14, centres + 14]), torch.zeros(1, 3).requires_grad_()
    unsure = torch.tensor([[False, False, True]])
    focal, box = dense_losses(anchors, logits, anchors[None], [anchors[:1]], unsure)
    focal.backward()
    assert logits.grad.sign().tolist() == [[-1, 1, 0]] and box == pytest.approx(0, abs=1e-5)


def test_a_partner_that_agrees_changes_nothing_and_a_silent_one_halves_the_scores():
    torch.manual_seed(0)
    pair = ContextNetwork(replace(SMALL, partner={"head_width": 32})).eval()
    torch.nn.init.normal_(pair.outputs.weight, std=0.05)
    pair.partner.load_state_dict(pair.state_dict(), strict=False)
    values = torch.randn(1, 48, 56)
    alone, together = (
        next(ContextDetector(it, PLAIN).boxes(values)) for it in (pair.partner, pair)
    )
    assert len(alone) and np.allclose(alone, together, atol=1e-3)
    pair.partner.outputs.bias.data[0] = 50
    assert np.allclose(next(ContextDetector(pair, PLAIN).boxes(values))[0, 4], alone[0, 4] / 2)
    with pytest.raises(ValueError, match="its own window"):
        replace(SMALL, partner={"window": [0, 1]})


def test_two_networks_boxes_are_averaged_and_a_lone_box_is_halved():
    first = np.array([[0, 0, 20, 20, 0.6], [50, 50, 70, 70, 0.5]])
    joined = agreed(first, np.array([[2, 2, 22, 22, 0.6]]), 0.5)
    assert np.allclose(joined, [[1, 1, 21, 21, 0.6], [50, 50, 70, 70, 0.25]])
    assert agreed(np.empty((0, 5)), np.empty((0, 5)), 0.5).shape == (0, 5)


def test_a_simulated_lesion_fills_its_box_and_only_in_even_tissue():
    rng, taken = np.random.default_rng(0), np.empty((0, 4))
    for _ in range(10):
        liver = np.full((1, 160, 160), 110, np.float32)
        box = insert_blob(liver, (2.5, 1.0), taken, rng)
        change = np.abs(liver[0] - 110)
        rows, columns = np.nonzero(change > 0.4 * change.max())
        changed = np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]])
        assert overlaps(changed, box[None]) > 0.6
    assert insert_blob(np.zeros((1, 160, 160), np.float32), (2.5, 1.0), taken, rng) is None


def test_extra_slices_start_with_zero_filters():
    pretrained, fused = Vgg16(3), Vgg16(11)
    start_from(fused, pretrained.state_dict())
    images = torch.randn(1, 11, 16, 16)
    assert torch.allclose(fused(images), pretrained(images[:, 4:7]), atol=1e-5)


@pytest.mark.parametrize("depth", [3, 14])
def test_reusing_features_equals_recomputing_them(depth, monkeypatch):
    torch.manual_seed(0)
    network, values = ContextNetwork(SMALL).eval(), torch.randn(depth, 48, 56)
    torch.nn.init.normal_(network.outputs.weight, std=0.05)
    detector, encoded = ContextDetector(network, PLAIN), []
    detector.members[0].backbone.register_forward_hook(
        lambda _, given, out: encoded.append(len(out))
    )
    for key, boxes in enumerate(detector.boxes(values)):
        with torch.no_grad():
            features, maps = network.encode(around(values, key, 9).view(3, 3, 48, 56))
            expected = network.boxes(features[1:2], maps.split(1), (48, 56))
        assert len(boxes) and np.allclose(boxes, expected, atol=1e-3)
    assert key == depth - 1 and sum(encoded) == depth + 6


def test_thick_slices_are_interpolated_at_their_true_depths():
    depths = np.arange(5) * 5.0
    volume = Volume(np.broadcast_to(depths[:, None, None], (5, 16, 16)), np.diag([0.8, 0.8, 5, 1]))
    values, _ = prepare_slices(volume, SMALL)
    assert torch.allclose(values[:, 8, 8], normalised(torch.arange(0.0, 21, 2), SMALL), atol=1e-5)


def test_agreeing_slices_make_one_finding_and_a_lone_mark_sinks():
    lesion, lone = [10, 20, 38, 48], [60, 60, 88, 88, 0.95]
    slices = [np.empty((0, 5))] * 20
    slices[5:14] = [np.array([[*lesion, 0.8]])] * 9
    slices[9] = np.array([lone, [*lesion, 0.9]])
    first, second = link(slices, Frame(np.diag([1.0, 1, 2, 1])), margin_mm=4)
    assert (first.centre, first.size_mm) == ((23.5, 33.5, 18), (20, 20, 18))
    assert first.probability > 0.7 > 0.2 > second.probability and second.screening_score == 0.95


def test_recist_axes_follow_the_lesion_and_not_its_box():
    z, y, x = np.indices((41, 61, 61)) - np.reshape([20, 30, 30], (3, 1, 1, 1))
    inside = ((x + y) / 2**0.5 / 13) ** 2 + ((x - y) / 2**0.5 / 10) ** 2 + (z / 10) ** 2 < 1
    size = measure(
        Volume(np.where(inside, 30, 110), np.eye(4)), (30, 30, 20), 22, "body", (23, 23, 20)
    )
    assert (size.long_mm, size.short_mm) == pytest.approx((26, 20), abs=1.2)


def test_iobb_forgives_a_box_inside_a_large_lesion():
    found, truth = np.array([[0, 0, 9, 9, 0.9], [0, 0, 9, 19, 0.5]]), np.array([[0, 0, 19, 19]])
    assert [it.tolist() for it in match_boxes(found, truth)] == [[0.5], [0.9]]
    assert [it.tolist() for it in match_boxes(found, truth, "iobb")] == [[0.9], []]


@needs_data
def test_the_froc_of_a_real_run():
    oracle = BODY / "froc_oracle"
    result = command(
        "evaluate", oracle / "detections.csv.gz", "--truth", oracle / "truth.csv.gz", "--json"
    )
    published = [0.61135993, 0.71192997, 0.79458469, 0.84425896, 0.87601792, 0.89617264]
    assert list(json.loads(result.stdout)["sensitivity"].values()) == pytest.approx(
        published, abs=5e-5
    )


@needs_data
def test_breakdowns_against_deeplesions_own_table(tmp_path):
    livers = [
        it for it in read_bookmarks(BODY / "DL_info.csv") if (it.split, it.kind) == ("val", "liver")
    ]
    rows = "".join(f"{it.image},{','.join(map(str, it.box))},0.9\n" for it in livers)
    (tmp_path / "found.csv").write_text(f"image,x1,y1,x2,y2,score\n{rows}")
    (run,) = read_runs([tmp_path / "found.csv"], BODY / "DL_info.csv")
    curve, groups = run.curve(), {name: run.curve(name) for name in run.groups}
    assert (groups["type: liver"].sensitivity[4], groups["type: bone"].sensitivity[4]) == (1, 0)
    for breakdown in ("type", "size", "slice interval"):
        assert (
            sum(it.lesions for name, it in groups.items() if name.startswith(breakdown))
            == curve.lesions
        )


@needs_data
def test_a_gallery_of_boxes_from_deeplesions_own_folders(tmp_path):
    name = "000062_01_01_062.png"
    (truth := tmp_path / "truth.csv").write_text(
        f"image,x1,y1,x2,y2\n{name},10,10,40,40\n{name},200,200,240,240"
    )
    (found := tmp_path / "found.csv").write_text(
        f"image,x1,y1,x2,y2,score\n{name},10,10,40,40,0.9\n{name},300,90,330,120,0.8"
    )
    write_gallery(*read_runs([found], truth), 0.5, BODY, page := tmp_path / "errors.html")
    missed, false = page.read_text().split("False positives (1)")
    assert "Box 200.0, 200.0" in missed and "Box 300.0, 90.0" in false
    assert missed.count("<img") == false.count("<img") == 1


@needs_data
def test_the_shipped_model_on_a_real_16_bit_volume():
    """Only a training patient has neighbouring slices, so this checks geometry, not skill."""
    slices = KeySlices(BODY, [])
    (mark,) = slices.marks["000062_01_01_062.png"]
    stack = slices.stack(mark.image, ContextConfig(images=1, slices_per_image=13, slice_mm=5))
    findings = detect(Volume(stack, np.diag([mark.pixel_mm] * 2 + [5, 1])), "body")
    centre = (*mark.axes.mean(0) * mark.pixel_mm, 30)
    assert min(math.dist(it.centre, centre) for it in findings) < mark.axes_mm[0] / 2


def test_the_shipped_model_takes_three_slices_and_refuses_other_units(phantom):
    assert detect(Volume(phantom.voxels[69:72], phantom.affine), "body", threshold=0).scores is None
    with pytest.raises(Refusal, match="Hounsfield"):
        detect(Volume(phantom.voxels + 1024, phantom.affine), "body")
