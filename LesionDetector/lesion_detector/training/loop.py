"""The training loop, for every detector."""

from __future__ import annotations

import logging
import math
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

from ..errors import Refusal
from ..files import replacing
from ..hardware import Hardware
from . import team
from .recipe import Schedule

log = logging.getLogger(__name__)
WARM_UP_SHARE = 0.03
MAX_LOADERS = 12


def fit(
    network: nn.Module,
    schedule: Schedule,
    *,
    draw: Callable[[np.random.Generator], Any],
    loss_of: Callable[[Any], torch.Tensor],
    hardware: Hardware,
    seed: list[int],
    checkpoint: Path,
    before_round: Callable[[int], None] = lambda number: None,
) -> None:
    """Each batch has its own seed and each round is saved, so that resuming is exact."""
    optimiser, losses, finished = _optimiser(network, schedule), [], 0
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    if checkpoint.exists():
        state = torch.load(checkpoint, hardware.device, weights_only=True)
        network.load_state_dict(state["network"])
        optimiser.load_state_dict(state["optimiser"])
        finished, losses = state["rounds"], state["losses"]
    # Training uses bfloat16, which needs no loss scaling, or else float32.
    on_gpu = hardware.device.type == "cuda"
    half = hardware.dtype == torch.bfloat16 or (
        on_gpu and torch.cuda.get_device_capability(hardware.device)[0] >= 8
    )
    seed = [*seed, team.rank()]
    for number in range(finished, schedule.rounds):
        started = time.perf_counter()
        before_round(number)
        steps = range(*(schedule.steps * n // schedule.rounds for n in (number, number + 1)))
        batches = DataLoader(_Batches(draw, seed), None, sampler=steps, **_loaders(on_gpu))
        torch.manual_seed(int(np.random.default_rng([*seed, number]).integers(2**31)))
        _start_training(network, schedule)
        for step, batch in zip(steps, batches, strict=True):
            rate = schedule.learning_rate * _rate(schedule, (step + 0.5) / schedule.steps)
            for group in optimiser.param_groups:
                group["lr"] = rate * group["multiplier"]
            with torch.autocast(hardware.device.type, torch.bfloat16, enabled=half):
                loss = loss_of(batch)
            optimiser.zero_grad()
            loss.backward()
            team.average_gradients(network)
            if schedule.clip:
                nn.utils.clip_grad_value_(network.parameters(), schedule.clip)
            optimiser.step()
            losses.append(loss.item())
            if not math.isfinite(losses[-1]):
                raise Refusal(
                    f"{checkpoint.stem}: the loss diverged at step {step}; lower the learning rate"
                )
        team.share_statistics(network)
        if team.rank() == 0:
            state = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
            with replacing(checkpoint) as partial:
                torch.save(state | {"rounds": number + 1, "losses": losses}, partial)
            recent, seconds = np.mean(losses[-len(steps) :]), time.perf_counter() - started
            log.info(
                f"{checkpoint.stem}: step {steps.stop} of {schedule.steps}, "
                f"loss {recent:.4f}, {seconds:.0f} s"
            )
    network.eval()


def saved_losses(checkpoints: Path) -> dict[str, list[float]]:
    files = sorted(checkpoints.glob("*.pt"))
    return {it.stem: torch.load(it, "cpu", weights_only=True)["losses"] for it in files}


class _Batches(Dataset):
    def __init__(self, draw: Callable[[np.random.Generator], Any], seed: list[int]):
        self.draw, self.seed = draw, seed

    def __getitem__(self, step: int) -> Any:
        return self.draw(np.random.default_rng([*self.seed, step]))


def _loaders(on_gpu: bool) -> dict[str, Any]:
    """A GPU is fed by forked processes. On a CPU they would only take cores from the network."""
    cores = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    count = int(os.environ.get("LESION_DETECTOR_LOADERS", min(MAX_LOADERS, cores - 1) * on_gpu))
    return (
        {"num_workers": count, "multiprocessing_context": "fork"}
        if count > 0 and sys.platform == "linux"
        else {}
    )


def _optimiser(network: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    alike = defaultdict(list)
    for name, parameter in network.named_parameters():
        share = math.prod(it for key, it in schedule.multipliers.items() if key in name)
        if parameter.requires_grad_(share > 0).requires_grad:
            alike[share, schedule.weight_decay * (parameter.squeeze().ndim > 1)].append(parameter)
    groups = [
        {"params": parameters, "multiplier": share, "weight_decay": decay}
        for (share, decay), parameters in alike.items()
    ]
    if schedule.optimiser == "sgd":
        return torch.optim.SGD(groups, schedule.learning_rate, momentum=0.9)
    return torch.optim.AdamW(groups, foreach=True)


def _rate(schedule: Schedule, done: float) -> float:
    if schedule.cuts:
        return 0.1 ** sum(done >= cut for cut in schedule.cuts)
    return min(1, done / WARM_UP_SHARE) * (1 + math.cos(math.pi * done)) / 2


def _start_training(network: nn.Module, schedule: Schedule) -> None:
    for module in network.train().modules():
        if schedule.frozen_norms and isinstance(
            module, nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d
        ):
            module.eval()
