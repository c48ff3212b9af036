"""`lesion-detector train`: from a recipe and a folder to a model with its card."""

from __future__ import annotations

import hashlib
import importlib.util
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import Refusal
from ..models.format import ModelInfo, read_info
from ..models.weights import save_model
from . import team
from .jobs import Job, Trained, run_job
from .loop import saved_losses
from .recipe import read_recipe

CACHE = "lesion-detector-cache"


def train_model(
    recipe_name: str,
    data: Path,
    out: Path,
    *,
    extra: Sequence[Path] = (),
    fold: int | None = None,
    steps: int | None = None,
    parent: str | None = None,
    device: str = "auto",
) -> bool:
    """Returns whether this process wrote the model; under torchrun only the first does."""
    recipe = read_recipe(recipe_name)
    recipe = recipe.capped(steps) if steps else recipe
    origin = read_info(parent) if parent else None
    if origin and origin.path == out.resolve():
        raise Refusal(f"{out}: fine-tuning never overwrites the model that it starts from")
    if origin and origin.organ != recipe.config.organ:
        raise Refusal(
            f"{parent}: it is a {origin.organ} model; the recipe is for {recipe.config.organ}"
        )
    if missing := [folder for folder in (data, *extra) if not folder.is_dir()]:
        raise Refusal(f"{missing[0]}: no such folder")
    # Named by the settings, so that a changed run never resumes from another's state.
    folders = [folder.resolve() for folder in (data, *extra)]
    settings = repr((replace(recipe, card={}), folders, fold, origin and origin.sha256))
    checkpoints = Path(f"{out}.checkpoints") / hashlib.sha256(settings.encode()).hexdigest()[:12]
    with team.joined(device) as hardware:
        job = Job(data, extra, fold, origin, hardware, checkpoints, out.parent / CACHE)
        trained = run_job(recipe, job)
    if trained is None:
        return False
    save_model(
        out, trained.networks, recipe.name, trained.threshold, _card(recipe.card, trained, origin)
    )
    if importlib.util.find_spec("matplotlib"):
        from ..evaluation.plots import plot_frocs, plot_losses

        plot_losses(saved_losses(checkpoints), out.with_suffix(".loss.png"))
        if trained.curves:
            plot_frocs(trained.curves, trained.unit, out.with_suffix(".froc.png"))
    shutil.rmtree(checkpoints.parent)
    return True


def _card(written: dict[str, str], trained: Trained, parent: ModelInfo | None) -> dict:
    """A recipe's prose describes the data that it was written for, so other data gets its own."""
    card: dict = dict(written)
    if parent or trained.site_data:
        count = len(
            trained.patients["train"] - set(parent.card["patients"]["train"] if parent else ())
        )
        source = f", starting from {parent.name} ({parent.sha256[:12]})" if parent else ""
        card = (
            {
                name: parent.card[name]
                for name in ("licence", "limits", "credit")
                if name in parent.card
            }
            if parent
            else {}
        )
        card |= {
            "title": written["title"],
            "data": f"Trained locally on {count} new patients{source}.",
        }
        card["summary"] = (
            f"{card['data']} {parent.card.get('summary', '') if parent else ''}".strip()
        )
    patients = {split: sorted(names) for split, names in trained.patients.items()}
    return card | {
        "figures": trained.figures,
        "patients": patients,
        "training_aliases": sorted(trained.aliases),
    }
