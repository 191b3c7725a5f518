"""Training on bags of 15,000 simulated tiles with 1,024 values each, which is the size that the paper reports."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from benchmarks.inputs import write_cohort
from benchmarks.timing import HEADER, command, now, once, report, words
from flowsurv.checkpoint.store import load_card
from flowsurv.cohorts.folds import FOLDS
from flowsurv.comparison.networks import CoAttention
from flowsurv.model.batches import Inputs
from flowsurv.model.hazards import hazard_logits, survival_loss
from flowsurv.model.layout import Layout
from flowsurv.runtime.device import best_device, in_use
from flowsurv.slides.bags import read_bag
from flowsurv.training.dataset import Dataset
from flowsurv.training.fit import fit_start
from flowsurv.training.presets import settings_for

PATIENTS, TILES, GENES = 453, 15_000, 1000
MCAT_EPOCHS = 20


def study(folder: Path, small: bool, patients: int = PATIENTS) -> None:
    """From bag files to held-out risks. The bags take 31 MB of disk each."""
    patients, tiles = (60, 100) if small else (patients, TILES)
    cohort = write_cohort(folder / "cohort", patients, GENES, tiles)
    ours, gigabytes = command("train", cohort, "--out", folder / "model")
    bags = sorted((cohort / "bags").iterdir())[patients // FOLDS :]
    epoch = once(partial(_mcat_epoch, load_card(folder / "model").layout, bags))
    print(HEADER)
    work = f"`train` on {patients} bags of {tiles:,} tiles, {FOLDS} folds ({gigabytes:.2f} GB)"
    baseline = f"MCAT-style: {MCAT_EPOCHS} epochs a fold, scaled from one of {words(epoch)}"
    report(work, ours, baseline, FOLDS * MCAT_EPOCHS * epoch)


def _mcat_epoch(layout: Layout, bags: list[Path]) -> None:
    """As MCAT is trained: one patient a step, with every tile, read from the bag's file."""
    device = best_device()
    network, genes = CoAttention(layout).to(device), torch.randn(1, len(layout.genes), device=device)
    optimiser = torch.optim.AdamW(network.parameters(), 2e-4, fused=True)
    died, edges = torch.ones(1, dtype=torch.bool, device=device), torch.arange(5.0, device=device)
    for path in bags:
        tiles = torch.from_numpy(read_bag(path).features).to(device).float()
        logits = hazard_logits(-edges[1:], network(tiles[None], died.expand(1, len(tiles)), genes))
        optimiser.zero_grad()
        survival_loss(logits, edges, 2.5 * died, died).sum().backward()
        optimiser.step()


def paper_epoch(folder: Path, small: bool, patients: int = PATIENTS) -> None:
    """The trainer's own steps are timed. The patients share eight bags, which lie in the computer's memory."""
    patients, tiles = (60, 100) if small else (patients, TILES)
    layout = load_card("tcga-luad").layout.model_copy(update={"tile_features": 1024, "clinical": [], "programmes": {}})
    rng, settings = np.random.default_rng(0), settings_for("paper", "").changed(epochs=1)
    bags, genes = [torch.rand(tiles, 1024) for _ in range(8)], torch.randn(patients, len(layout.genes))
    table = pd.DataFrame({"time": rng.exponential(30, patients), "event": rng.random(patients) < 0.4})
    data = Dataset(layout, table, Inputs([bags[row % 8] for row in range(patients)], genes, genes[:, :0]))
    steps: list[float] = []
    with register_optimizer_step_post_hook(lambda *_: steps.append(now())):
        fit_start(data, settings, 0)
    taken = (steps[-1] - steps[0]) / (len(steps) - 1) * patients / settings.batch
    print(f"An epoch of the paper's model on {patients} bags of {tiles:,} tiles takes {words(taken)}. {in_use()}")
