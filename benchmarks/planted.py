"""How much of a planted, non-linear risk FlowSurv, ridge Cox and attention MIL find. All data here is simulated.

python -m benchmarks.planted

Each learns from 1,200 patients, as one fold of a cohort of 1,500 does, and is scored on 1,000 others.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn

from benchmarks.results import show
from flowsurv.cohorts.public.planted import Planted, plant
from flowsurv.comparison.experiments import fill_rows
from flowsurv.comparison.linear_baselines import ridge
from flowsurv.comparison.statistics import recovery_table
from flowsurv.metrics.concordance import concordance
from flowsurv.model.batches import Inputs, padded
from flowsurv.model.fold import FoldModel, encode
from flowsurv.model.hazards import cox_loss
from flowsurv.model.layers import Linear
from flowsurv.model.layout import Layout
from flowsurv.prediction.explain import explain_fold
from flowsurv.runtime.device import CPU
from flowsurv.training.dataset import Dataset
from flowsurv.training.fit import fit_fold
from flowsurv.training.optimise import Stopping, optimise, seeded
from flowsurv.training.settings import Descent, Settings

LEARNED, SCORED = 1200, 1000
_SIZES = [
    {"seed": 11, "tiles": 400, "features": 64, "genes": 200},
    {"seed": 12, "tiles": 150, "features": 192, "genes": 1000},
    {"seed": 13, "tiles": 800, "features": 32, "genes": 96},
]
_LARGE_BAGS = {"seed": 14, "tiles": 5000, "features": 32, "genes": 200}


def split(planted: Planted, learned: int = LEARNED) -> tuple[Dataset, Dataset]:
    genes, bags = planted.genes, [torch.from_numpy(bag) for bag in planted.bags.values()]
    sets = {name: genes.columns.get_indexer(own).tolist() for name, own in planted.gene_sets.items()}
    layout = Layout(tile_features=bags[0].shape[1], clinical=[], genes=list(genes), groups=sets, programmes=sets)
    inputs = Inputs(bags, torch.tensor(genes.to_numpy(np.float32)), torch.zeros(len(bags), 0))
    data, first = Dataset(layout, planted.patients.assign(fold=0), inputs), np.arange(len(bags)) < learned
    return data[first], data[~first]


def c_of(data: Dataset, risk: np.ndarray | Tensor) -> float:
    return float(concordance(data.time.numpy(), data.event.numpy(), np.asarray(risk), np.ones((1, len(risk))))[0])


def focus_aucs(model: FoldModel, planted: Planted, test: Dataset, slides: int = 200) -> list[float]:
    """For each of the first slides that has a focus, how well attention ranks its tiles."""
    areas = []
    for row, case_id in enumerate(test.patients.index[:slides]):
        if (focus := planted.tissue[case_id] == -1).any():
            own = test.inputs[torch.tensor([row])]
            features = own.bags[0].to(model.device)
            attention = explain_fold(model, encode([model], own)[0], "slide+genes", features, None)[0]
            areas.append(roc_auc_score(focus, attention.cpu()))
    return areas


class _AttentionMil(nn.Module):
    """Gated attention and a max pool over the tiles, joined with a layer on the genes by two more layers."""

    def __init__(self, features: int, genes: int, width: int = 32) -> None:
        super().__init__()
        self.embed, self.gates, self.score = Linear(1, features, width), Linear(1, width, 16), Linear(1, 8, 1)
        self.genes = Linear(1, genes, width)
        self.head = nn.Sequential(Linear(1, 3 * width, width), nn.ReLU(), Linear(1, width, 1))

    def forward(self, inputs: Inputs) -> Tensor:
        tiles, mask = padded([bag.to(CPU) for bag in inputs.bags])
        hidden = self.embed(tiles[None]).relu() * mask[..., None]
        content, gate = self.gates(hidden).chunk(2, -1)
        attention = self.score(content.tanh() * gate.sigmoid()).masked_fill(~mask[..., None], -torch.inf).softmax(2)
        pooled = [(attention * hidden).sum(2), hidden.amax(2), self.genes(inputs.genes[None]).relu()]
        return self.head(torch.cat(pooled, -1))[0, :, 0]


@torch.no_grad()
def attention_mil(train: Dataset, test: Dataset) -> Tensor:
    """It sees every tile, and a fifth of the training patients stop it."""
    judged = np.arange(len(train.inputs)) % 5 == 0
    learners, judges = train[~judged], train[judged]

    def risks(data: Dataset) -> Tensor:
        return torch.cat([network(data.inputs[rows]) for rows in torch.arange(len(data.inputs)).split(64)])

    def loss(rows: Tensor) -> Tensor:
        every = torch.ones(len(rows), dtype=torch.bool)
        return cox_loss(network(learners.inputs[rows]), learners.time[rows], learners.event[rows], every) / len(rows)

    with seeded(0):
        network = _AttentionMil(train.layout.tile_features, len(train.layout.genes))
        stopping = Stopping(lambda: torch.tensor([c_of(judges, risks(judges))]), every=15, patience=150)
        descent = Descent(steps=600, batch=64, learning_rate=3e-3)
        optimise(network.parameters(), loss, len(learners.inputs), descent, stopping)
    return risks(test)


def _rows() -> Iterator[list[object]]:
    for kind, sizes in [*((k, s) for k in ("focus", "interaction", "u-shape") for s in _SIZES), ("focus", _LARGE_BAGS)]:
        planted = plant(kind, LEARNED + SCORED, **sizes)
        train, test = split(planted)
        model = fit_fold(train, Settings(), 0)
        true, ours = (
            c_of(test, planted.risk[test.patients.index].to_numpy()),
            c_of(test, model(test.inputs, "slide+genes")),
        )
        rivals = (
            c_of(test, ridge(train, test, ["slide+genes"])["risk"].to_numpy()),
            c_of(test, attention_mil(train, test)),
        )
        auc = float(np.median(focus_aucs(model, planted, test))) if kind == "focus" else ""
        shape = f"{sizes['tiles']:,} × {sizes['features']}; {sizes['genes']:,}"
        yield [kind, shape, true, ours, f"{(ours - 0.5) / (true - 0.5):.0%}", *rivals, auc]


def main() -> None:
    header = ["Risk", "Tiles × values; genes", "Truth", "FlowSurv", "Share", "Ridge Cox", "Attention MIL", "Tile AUC"]
    show(header, _rows())
    train, test = split(plant("focus", LEARNED + SCORED, **_SIZES[0]))
    shuffled = replace(train, patients=train.patients.sample(frac=1, random_state=0))
    print(f"Shuffled outcomes: {c_of(test, fit_fold(shuffled, Settings(), 0)(test.inputs, 'slide+genes')):.3f}")
    fills = recovery_table(fill_rows(*split(plant("two-peaked", LEARNED + SCORED, **_SIZES[0])), Settings(), 0))
    print(fills.query("inputs == 'slide' and measure in ['energy_score', 'coverage']").to_string(index=False))


if __name__ == "__main__":
    main()
