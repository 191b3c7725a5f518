"""Training and predicting on large bags of simulated features, beside an MCAT-style network at MCAT's sizes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from flowsurv.prediction.frozen import freeze
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

import flowsurv
from benchmarks.timing import now, once, report, seconds
from flowsurv.checkpoint.store import load_card
from flowsurv.comparison.networks import CoAttention
from flowsurv.model.batches import Inputs, Summarised
from flowsurv.model.fold import FoldModel
from flowsurv.model.hazards import hazard_logits, survival_loss
from flowsurv.model.layout import Layout
from flowsurv.model.losses import Outcomes, losses
from flowsurv.prediction.case import Case
from flowsurv.runtime.device import best_device
from flowsurv.runtime.paths import EXAMPLE
from flowsurv.slides.bags import Bag, write_bag
from flowsurv.training.dataset import Dataset
from flowsurv.training.fit import TILES_KEPT, fit_risks, total_loss
from flowsurv.training.settings import Settings

TILES = 15_000


def example(model: flowsurv.Model, tiles: int) -> Case:
    """The example case, with its tiles repeated."""
    (case,) = model.read(EXAMPLE / "simulated.h5", EXAMPLE / "simulated.csv")
    assert case.slide is not None
    bag = Bag(freeze(case.slide.features[np.arange(tiles) % len(case.slide.features)]), case.slide.bags[0].recipe)
    return replace(case, slide=replace(case.slide, bags=[bag]))


def mcat_layout() -> Layout:
    """A lung model's genes, in MCAT's six groups, with tiles of 1,024 values."""
    return load_card("tcga-luad").layout.model_copy(update={"tile_features": 1024, "clinical": []})


def training_step(folder: Path) -> None:
    """From one patient's raw features to updated weights: all losses, and AdamW."""
    layout, device, settings = mcat_layout(), best_device(), Settings()
    tiles, genes = torch.rand(TILES, 1024, device=device), torch.randn(1, len(layout.genes), device=device)
    died = torch.ones(1, dtype=torch.bool, device=device)
    outcomes, edges = Outcomes(died * 5.0, died, died.expand(1, 3)), torch.arange(17.0, device=device)
    mcat, mask = CoAttention(layout).to(device), died.expand(1, TILES)

    def baseline() -> Tensor:
        logits = hazard_logits(-edges[1:], mcat(tiles[None], mask, genes))
        return survival_loss(logits, edges, outcomes.time, died).sum()

    def ours(model: FoldModel, sampled: bool) -> Tensor:
        kept, taken = (TILES_KEPT, settings.tiles_a_step) if sampled else (None, None)
        batch = Summarised(model, Inputs([tiles], genes, genes[:, :0]), kept).batch(torch.tensor([0]), taken)
        terms = losses(model.network, batch, outcomes, edges, -edges[1:].expand(model.sizes.members, -1))
        return total_loss(terms, settings).sum()

    for members, sampled, words in (
        (1, False, "one network, every tile"),
        (settings.sizes.members, False, "a fold's five networks, every tile"),
        (settings.sizes.members, True, "a fold's five networks, on sampled tiles as in `train`"),
    ):
        model = layout.new_model(settings.sizes.model_copy(update={"members": members})).to(device)
        model.gene_scaler.fit(torch.randn(50, len(layout.genes), device=device))
        forwards = partial(ours, model, sampled), baseline
        times = seconds(_step(model.network, forwards[0]), _step(mcat, forwards[1]), repeats=15)
        flops = [f"{_gigaflop(forward):.2f} GFLOP forward" for forward in forwards]
        report(f"Training step, {words} ({flops[0]})", times[0], f"MCAT-style ({flops[1]})", times[1])


def _step(network: nn.Module, forward: Callable[[], Tensor]) -> Callable[[], None]:
    optimiser = torch.optim.AdamW(network.parameters(), 1e-4, fused=True)

    def step() -> None:
        optimiser.zero_grad()
        forward().backward()
        optimiser.step()

    return step


def _gigaflop(forward: Callable[[], Tensor]) -> float:
    with FlopCounterMode(display=False) as counter:
        forward()
    return counter.get_total_flops() / 1e9


def epoch(folder: Path, patients: int = 453, tiles: int = TILES) -> None:
    """Real training, on a GPU if there is one. The patients share eight bags, which lie in the host's memory."""
    layout, settings, rng = mcat_layout(), Settings(), np.random.default_rng(0)
    bags = [torch.rand(tiles, 1024) for _ in range(8)]
    table = pd.DataFrame({"time": rng.exponential(30, patients), "event": rng.random(patients) < 0.4})
    genes = torch.randn(patients, len(layout.genes))
    data = Dataset(layout, table, Inputs([bags[row % 8] for row in range(patients)], genes, genes[:, :0]))
    on_gpu, clock = torch.cuda.is_available(), []
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    whole = once(partial(fit_risks, data, settings, 0, lambda step: clock.append(now())))
    taken = (clock[-1] - clock[0]) / (len(clock) - 1) * patients / settings.batch
    where = f"GPU, {torch.cuda.max_memory_allocated() / 1e9:.2f} GB" if on_gpu else "CPU"
    print(f"\nAn epoch on {patients} bags of {tiles:,} tiles ({where}): {taken:.2f} s. The whole fold: {whole:.1f} s.")


def prediction(folder: Path) -> None:
    for tiles in (TILES // 10, TILES, 10 * TILES):
        _predict(folder, tiles)


def _predict(folder: Path, tiles: int) -> None:
    model, device = flowsurv.load("simulated"), best_device()
    case, network = example(model, tiles), CoAttention(model.card.layout).eval().to(device)
    assert case.slide is not None and case.genes is not None
    slide, genes = case.slide, case.genes
    arguments = (
        torch.tensor(slide.features)[None],
        torch.ones(1, tiles, dtype=torch.bool),
        torch.tensor(genes.values)[None],
    )

    def first() -> None:
        model.predict([replace(case, slide=replace(slide), genes=replace(genes))])  # New inputs are not remembered.

    @torch.inference_mode()
    def baseline() -> None:
        network(*(values.to(device) for values in arguments)).cpu()

    ours, theirs = seconds(first, baseline, repeats=15)
    report(f"Predict with 25 networks and bands, {tiles:,} tiles", ours, "One MCAT-style network", theirs)
    (switch,) = seconds(partial(model.predict, [case], "slide"), repeats=25)
    report(f"Switch the genes off, {tiles:,} tiles", switch, "The first prediction", ours)
    if tiles == TILES:
        write_bag(slide.bags[0], folder / "bag.h5")
        (whole,) = seconds(lambda: model.predict(model.read(folder / "bag.h5", EXAMPLE / "simulated.csv")))
        report(f"Switch the genes off, {tiles:,} tiles", switch, "The same, from the bag's file", whole)
