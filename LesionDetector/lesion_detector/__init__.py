"""Lesion detection in CT and MRI. Importing this package does not import torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import detect
    from .errors import Refusal
    from .findings import Finding, Findings
    from .imaging.volume import Volume

__version__ = "0.2.0"
__all__ = ["Finding", "Findings", "Refusal", "Volume", "detect"]

_HOMES = {
    "detect": ".api",
    "Finding": ".findings",
    "Findings": ".findings",
    "Refusal": ".errors",
    "Volume": ".imaging.volume",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that --help and Slicer's start-up load no numerical library.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
