"""The one gradient-descent loop."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from flowsurv.training.settings import Descent


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Random numbers from `seed` inside the block, and the caller's own again after it."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield


def optimise(
    parameters: Iterable[Tensor],
    loss: Callable[[Tensor], Tensor],
    patients: int,
    descent: Descent,
    report: Callable[[int], None] = lambda step: None,
) -> None:
    """AdamW on `loss(rows)` for a fixed number of steps, the rate falling to zero. No step is picked by a score."""
    steps, batch = descent.steps, descent.batch
    optimiser = torch.optim.AdamW(parameters, descent.learning_rate, weight_decay=descent.weight_decay, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, max(1, steps))
    queue = torch.empty(0, dtype=torch.long)
    for step in range(1, steps + 1):
        if len(queue) < batch:
            queue = torch.cat([queue, torch.randperm(patients)])
        rows, queue = queue[:batch], queue[batch:]
        optimiser.zero_grad()
        loss(rows).backward()
        optimiser.step()
        schedule.step()
        report(step)
