"""DeepLesion's key slices, for training and as held-out images."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from ..context.config import ContextConfig
from ..errors import Refusal
from ..evaluation.deeplesion import Bookmark, read_bookmarks, read_hu
from ..imaging.volume import Volume
from .crops import KeySlice

BOX_MARGIN_PIXELS = 5
CACHED_SLICES = 4096  # 2 GiB; the whole release would not fit in memory


class KeySlices:
    """16-bit slices in Images_png, with their neighbours, and lone 8-bit ones in `extra`."""

    def __init__(self, folder: Path, extra: Sequence[Path]):
        self._native = next(iter(folder.glob("**/Images_png")), folder)
        self._lone = {file.name: file for other in extra for file in other.rglob("*.png")}
        self.marks: dict[str, list[Bookmark]] = defaultdict(list)
        for mark in read_bookmarks(folder / "DL_info.csv"):
            if mark.image in self._lone or self.is_16_bit(mark.image):
                self.marks[mark.image].append(mark)
        self.has_8_bit = bool(self._lone)
        splits = defaultdict(set)
        for mark in (it for marks in self.marks.values() for it in marks):
            splits[mark.patient].add(mark.split)
            if len(splits[mark.patient]) > 1:
                raise Refusal(f"{folder / 'DL_info.csv'}: {mark.patient} is in two splits")
        self._hu = functools.lru_cache(CACHED_SLICES)(read_hu)

    def names(self, split: str) -> list[str]:
        names = [name for name, marks in self.marks.items() if marks[0].split == split]
        if not names and split != "test":
            raise Refusal(f"{self._native}: no {split} slice of DL_info.csv is there")
        return names

    def for_training(self, config: ContextConfig) -> list[KeySlice]:
        def key_slice(name: str) -> KeySlice:
            first, axes = self.marks[name][0], [mark.axes for mark in self.marks[name]]
            return KeySlice(
                first.patient,
                lambda: torch.from_numpy(self.stack(name, config)),
                first.pixel_mm,
                BOX_MARGIN_PIXELS * first.pixel_mm,
                np.mean(axes, 1),
                axes,
            )

        return [key_slice(name) for name in self.names("train")]

    def is_16_bit(self, name: str) -> bool:
        return self._file(name, 0).is_file()

    def stack(self, name: str, config: ContextConfig) -> np.ndarray:
        """The `config.slices` slices around a key slice, in HU."""
        if not self.is_16_bit(name):
            return self._hu(self._lone[name])[None].repeat(config.slices, 0).astype(np.float32)
        steps = (
            (np.arange(config.slices) - config.slices // 2)
            * config.slice_mm
            / self.marks[name][0].slice_mm
        )

        def nearest(step: int) -> np.ndarray:
            while not self._file(name, step).is_file():
                step -= int(np.sign(step))
            return self._hu(self._file(name, step))

        below = np.floor(steps).astype(int).tolist()
        planes = [
            nearest(low) * (low + 1 - at) + nearest(low + 1) * (at - low)
            for low, at in zip(below, steps, strict=True)
        ]
        return np.array(planes, np.float32)

    def volume(self, name: str, config: ContextConfig) -> Volume:
        """The stack with 0-based pixels at whole multiples of the pixel size."""
        pixel_mm, stack = self.marks[name][0].pixel_mm, self.stack(name, config)
        return Volume(
            stack.repeat(1 + (len(stack) == 1), 0),
            np.diag([pixel_mm, pixel_mm, config.slice_mm, 1]),
        )

    def _file(self, name: str, step: int) -> Path:
        series, number = name.removesuffix(".png").rsplit("_", 1)
        return self._native / series / f"{int(number) + step:03}.png"
