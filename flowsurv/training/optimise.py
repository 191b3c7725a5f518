"""The one gradient-descent loop."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from flowsurv.training.settings import Descent


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Random numbers from `seed` inside the block, and the caller's own again after it."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield


@dataclass(frozen=True)
class Stopping:
    """How patients who are not learned from decide when to stop. Parameters must have a leading members axis."""

    merit: Callable[[], Tensor]
    """For each member, how good the present step is."""
    every: int
    patience: int
    """Training ends after this many steps without a better mean merit, or half as many as the best took if more."""
    margin: float = 0.0
    """A smaller gain does not count."""
    keep_start: bool = True
    """Whether the untrained parameters may be the best."""


def optimise(
    parameters: Iterable[Tensor],
    loss: Callable[[Tensor], Tensor],
    patients: int,
    descent: Descent,
    stopping: Stopping | None = None,
) -> None:
    """AdamW on `loss(rows)`. With `stopping` each member ends at its best step; without, the rate falls to zero."""
    steps, batch, parameters = descent.steps, descent.batch, list(parameters)
    if not (steps and parameters):
        return
    optimiser = torch.optim.AdamW(parameters, descent.learning_rate, weight_decay=descent.weight_decay, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 1.0 if stopping else 0.0, steps)
    best = _Best(parameters, stopping) if stopping else None
    queue = torch.empty(0, dtype=torch.long)
    for step in range(1, steps + 1):
        if len(queue) < batch:
            queue = torch.cat([queue, torch.randperm(patients)])
        rows, queue = queue[:batch], queue[batch:]
        optimiser.zero_grad()
        with torch.enable_grad():
            loss(rows).backward()
        optimiser.step()
        schedule.step()
        if best and (step % best.stopping.every == 0 or step == steps) and not best.goes_on(step):
            break
    optimiser.zero_grad()
    if best:
        best.restore()


class _Best:
    """Each member's parameters at its best step so far."""

    @torch.no_grad()
    def __init__(self, parameters: list[Tensor], stopping: Stopping) -> None:
        self.parameters, self.stopping = parameters, stopping
        self.kept = [parameter.clone() for parameter in parameters]
        self.merits = stopping.merit() - (0 if stopping.keep_start else torch.inf)
        self.record, self.step = float(self.merits.mean()), 0

    @torch.no_grad()
    def goes_on(self, step: int) -> bool:
        merits = self.stopping.merit()
        better = merits > self.merits
        if better.any():
            self.merits = merits.where(better, self.merits)
            for kept, parameter in zip(self.kept, self.parameters, strict=True):
                kept[better] = parameter[better]
        if merits.mean() > self.record + self.stopping.margin:
            self.record, self.step = float(merits.mean()), step
        return step - self.step < max(self.stopping.patience, self.step // 2)

    @torch.no_grad()
    def restore(self) -> None:
        for kept, parameter in zip(self.kept, self.parameters, strict=True):
            parameter.copy_(kept)
