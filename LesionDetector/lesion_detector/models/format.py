"""What a model file says about itself. Reading it needs neither torch nor safetensors."""

from __future__ import annotations

import functools
import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import Refusal, naming

FORMAT_VERSION = 2  # 1 lacks some settings, whose defaults describe it
METADATA_KEY = "lesion_detector"
MAX_MODEL_BYTES = 2**30
FOLDER = Path(__file__).resolve().parent


@dataclass(frozen=True)
class ModelInfo:
    path: Path
    sha256: str
    name: str
    kind: str
    threshold: float
    config: dict[str, Any] = field(repr=False)
    card: dict[str, Any] = field(repr=False)

    @property
    def organ(self) -> str:
        return self.config["organ"]

    @property
    def reference(self) -> str:
        """What `read_info` takes to find it again."""
        return self.path.stem if self.path.parent == FOLDER else str(self.path)

    @property
    def title(self) -> str:
        return self.card.get("title", self.name)

    def operating_point(self, threshold: float | None) -> float:
        """The caller's threshold if there is one, or else the model's own."""
        if threshold is not None and not 0 <= threshold <= 1:
            raise Refusal(f"the threshold is {threshold}; it must lie between 0 and 1")
        return self.threshold if threshold is None else threshold


def shipped_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.safetensors"))}


def read_info(model: str | Path) -> ModelInfo:
    """`model` is a shipped model's name or a file."""
    shipped = shipped_models()
    path = shipped.get(str(model), Path(model)).resolve()
    if not path.is_file():
        raise Refusal(f"{model}: no such model; give a model file or one of: {', '.join(shipped)}")
    with naming(model):
        status = path.stat()
        if status.st_size > MAX_MODEL_BYTES:
            raise Refusal("it is over 1 GiB, too large for a model file")
        return _read(path, status.st_mtime_ns, status.st_size)


@functools.lru_cache(maxsize=16)
def _read(path: Path, modified: int, size: int) -> ModelInfo:
    content = path.read_bytes()
    header, weights = split(content)
    try:
        fields = json.loads(json.loads(header)["__metadata__"][METADATA_KEY])
        version = int(fields["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise Refusal("it is damaged or not a LesionDetector model") from error
    if version > FORMAT_VERSION:
        raise Refusal(f"it is in model format {version}, newer than this release; please upgrade")
    if fields.get("weights_sha256") != hashlib.sha256(weights).hexdigest():
        raise Refusal("it is damaged: its weights do not match their checksum")
    names = ("name", "kind", "threshold", "config", "card")
    if missing := [name for name in names if name not in fields]:
        raise Refusal(f"it is damaged: it has no {missing[0]}")
    return ModelInfo(path, hashlib.sha256(content).hexdigest(), *(fields[name] for name in names))


def split(content: bytes) -> tuple[bytes, bytes]:
    """A safetensors file's JSON header, and its tensors."""
    end = 8 + int.from_bytes(content[:8], "little")
    return content[8:end], content[end:]
