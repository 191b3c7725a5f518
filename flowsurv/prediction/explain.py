"""What a prediction rests on: attention over the tiles, signed contributions, and the programmes that a slide shows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from flowsurv.checkpoint.store import Checkpoint
from flowsurv.input_sets import members_of
from flowsurv.model.ensemble import Ensemble
from flowsurv.model.fold import Encoded, FoldModel
from flowsurv.model.layout import Layout
from flowsurv.model.readout import GENES, SLIDE
from flowsurv.model.standard.fold import StandardModel
from flowsurv.prediction.case import Case
from flowsurv.prediction.predict import encode, usable

_PATH_STEPS = 16
_PROGRAMME_COLUMNS = ["recovered", "lower", "upper", "measured", "correlation"]


def _no_programmes() -> pd.DataFrame:
    return pd.DataFrame(columns=_PROGRAMME_COLUMNS, index=pd.Index([], name="programme"), dtype=float)


@dataclass(frozen=True, eq=False)
class Explanation:
    """Contributions are in units of risk, against an average training patient: positive raises it.

    The tables of a modality that was not used are empty.
    """

    tiles: pd.DataFrame
    """One row a tile, in the order of the bags: `bag`, `tile` (its row there), `attention`, `percentile`, `risk`."""
    groups: pd.Series
    genes: pd.Series
    """Only what was measured. What the other genes are inferred to add is credited to those it was inferred from."""
    programmes: pd.DataFrame = field(default_factory=_no_programmes)
    """By programme, in SDs of the training patients: `recovered` from the slide alone, with a 90% interval from
    `lower` to `upper`; `measured` in the genes, if they are used; and the held-out `correlation` of the two."""
    tile_programmes: pd.DataFrame = field(default_factory=pd.DataFrame)
    """A row a tile, as in `tiles`, and a column a programme: the tile's share of the recovered score."""

    def top_tiles(self, count: int = 5) -> pd.DataFrame:
        return self.tiles.nlargest(count, "attention")


def explain(model: Checkpoint, case: Case, inputs: str, ensemble: Ensemble | None = None) -> Explanation:
    """`ensemble` is the case as `encode` gave it, for a caller who has that already."""
    inputs = usable(model, case, inputs)
    layout, used = model.card.layout, members_of(inputs)
    ensemble = ensemble or encode(model, [case], inputs)
    slide, device = case.slide if "slide" in used else None, ensemble.folds[0].device
    features = torch.from_dlpack(slide.features).to(device) if slide else None
    values = torch.tensor(case.genes.values.astype(np.float32))[None] if case.genes and "genes" in used else None
    folds = [explain_fold(fold, own, inputs, features, values) for fold, own in ensemble.pairs()]
    attention, tiles, genes = (_mean(parts) for parts in zip(*folds, strict=True))

    counts = [len(bag.features) for bag in slide.bags] if slide else []
    table = pd.DataFrame({"attention": attention, "risk": tiles, "bag": np.repeat(np.arange(len(counts)), counts)})
    table["tile"] = table.groupby("bag").cumcount()
    table["percentile"] = 100 * (table["attention"].rank() - 0.5) / max(1, len(table))
    explanation = Explanation(table, pd.Series(dtype=float), pd.Series(dtype=float))
    if values is not None:
        known = values[0].isfinite().numpy()
        by_gene = pd.Series(genes, index=layout.genes)[known]
        explanation = replace(explanation, groups=_by_group(genes, known, layout), genes=by_gene)
    return explanation if features is None else _with_programmes(explanation, model, ensemble, features, values)


@torch.enable_grad()
def explain_fold(
    model: FoldModel, encoded: Encoded, inputs: str, features: Tensor | None, values: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """The tiles' attention, and the contributions of the tiles and of the genes.

    The risk's slope is averaged along the line from an average patient to this one (integrated gradients), since a
    single gradient would count an interaction twice.
    """
    steps = ((torch.arange(_PATH_STEPS) + 0.5) / _PATH_STEPS).to(encoded.codes)
    path = (encoded.codes * steps[:, None, None, None]).requires_grad_()
    along = replace(encoded, codes=path, clinical=encoded.clinical.expand(-1, _PATH_STEPS))
    slope = torch.autograd.grad(model.risk(along, inputs).mean(), path)[0].sum(1)
    attention = tiles = genes = torch.zeros(0, device=model.device)
    if features is not None:
        attention, tiles = model.explain_tiles(features, slope[:, SLIDE], model.completed(encoded.codes, inputs))
    if values is not None:
        values = values.to(model.device)
        scaled = model.gene_scaler(values).requires_grad_()
        filled, _ = model.gene_imputer(scaled, values.isfinite(), model.gene_coefficients)
        (by_gene,) = torch.autograd.grad(model.encode_genes(filled)[:, 0], scaled, slope[:, GENES])
        genes = (by_gene * scaled.detach())[0]
    return attention, tiles, genes


def _by_group(genes: np.ndarray, known: np.ndarray, layout: Layout) -> pd.Series:
    """A gene that is in several groups is shared among them. A group with no measured gene is not listed."""
    shares = genes / np.bincount(np.concatenate(list(layout.groups.values())), minlength=len(genes)).clip(1)
    return pd.Series({name: shares[own].sum() for name, own in layout.groups.items() if known[own].any()}, dtype=float)


def _with_programmes(
    explanation: Explanation, model: Checkpoint, ensemble: Ensemble, features: Tensor, values: Tensor | None
) -> Explanation:
    folds, shown = [fold for fold in ensemble.folds if isinstance(fold, StandardModel)], model.card.shown_programmes
    if not (folds and shown):
        return explanation
    names = pd.Index(list(model.card.layout.programmes), name="programme")
    shares = pd.DataFrame(_mean([fold.tile_programmes(features) for fold in folds]), columns=names)
    recovered, reach = shares.sum(), _mean([fold.programmes.reach for fold in folds])
    measured = np.nan if values is None else _mean([fold.measured_programmes(values)[0] for fold in folds])
    correlation = pd.Series({name: estimate.value for name, estimate in shown.items()})
    columns = (recovered, recovered - reach, recovered + reach, measured, correlation.reindex(names))
    table = pd.DataFrame(dict(zip(_PROGRAMME_COLUMNS, columns, strict=True)), index=names)
    return replace(explanation, programmes=table.loc[list(shown)], tile_programmes=shares[list(shown)])


def _mean(by_fold: Sequence[Tensor]) -> np.ndarray:
    return torch.stack(list(by_fold)).mean(0).cpu().double().numpy()
