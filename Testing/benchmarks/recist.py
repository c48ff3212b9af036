"""RECIST axes from the body model's boxes, against the radiologists' on val and test slices.

./run benchmark recist FOLDER_OF_8_BIT_SLICES
"""

import sys
from pathlib import Path

import numpy as np

from lesion_detector.api import load_detector
from lesion_detector.evaluation.boxes import hitting
from lesion_detector.models.format import read_info
from lesion_detector.review.measure import measure
from lesion_detector.training.context import find_boxes
from lesion_detector.training.deeplesion import KeySlices
from shared import BODY


def main():
    detector, slices, errors = (
        load_detector(read_info("body")),
        KeySlices(BODY, [Path(sys.argv[1])]),
        [],
    )
    for name in slices.names("val") + slices.names("test"):
        boxes, volume = find_boxes(detector, slices, name)[:5], slices.volume(name, detector.config)
        for mark in slices.marks[name]:
            for box in boxes[hitting(boxes, mark.box[None], "iou")[:, 0]][:1, :4] * mark.pixel_mm:
                sides = np.maximum(box[2:] - box[:2] - 2 * detector.config.box_margin_mm, 3)
                centre = (*(box[:2] + box[2:]) / 2, 0)
                size = measure(volume, centre, sides.mean(), "body", (*sides, sides.mean()))
                errors.append(np.abs((size.long_mm, size.short_mm) - mark.axes_mm))
    for axis, (median, high) in zip(
        ("long", "short"), np.percentile(errors, [50, 90], 0).T, strict=True
    ):
        print(f"{axis} axis, {len(errors)} lesions: median {median:.1f} mm, 90% {high:.1f} mm")


if __name__ == "__main__":
    main()
