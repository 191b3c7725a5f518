"""What the flows do on held-out patients: their latents, and how often their draws span the full prediction."""

import pandas as pd
import torch

from flowsurv.input_sets import MODALITIES
from flowsurv.model.fold import Encoded, FoldModel
from flowsurv.model.readout import BAND
from flowsurv.model.recovery import GENES, SLIDE
from flowsurv.training.dataset import Dataset
from flowsurv.training.linear import principal_axes

_CLASSES = ("Died early", "Died midway", "Died late")


def latent_points(model: FoldModel, encoded: Encoded, train: Dataset, test: Dataset) -> pd.DataFrame:
    """The first member's latents of real and recovered tokens, on the two main axes of the real ones."""
    cuts = train.time[train.event].quantile(torch.tensor([1 / 3, 2 / 3]))
    reached = torch.bucketize(test.time, cuts).tolist()
    classes = [_CLASSES[level] if died else "Censored" for level, died in zip(reached, test.event, strict=True)]
    recovered, tables = model.network.recover(encoded.tokens), []
    for side in (SLIDE, GENES):
        flow = model.network.recovery.flows[side]()
        real, filled = (flow(tokens[:, :, side])[0].flatten(-2) for tokens in (encoded.tokens, recovered))
        axes = principal_axes(real - real.mean(0), 2)
        for source, latent in {"real": real, "recovered": filled}.items():
            x, y = ((latent - real.mean(0)) @ axes).T.cpu().double().numpy().round(3)
            labels = {"case_id": test.patients.index, "modality": MODALITIES[side], "source": source, "class": classes}
            tables.append(pd.DataFrame(labels | {"x": x, "y": y}))
    return pd.concat(tables)


def band_coverage(model: FoldModel, encoded: Encoded) -> pd.DataFrame:
    """For each patient and single modality: whether the central share `BAND` of the draws spans the risk from both."""
    full, tables = model.risk(encoded, "slide+genes").mean(0), []
    for inputs in MODALITIES[:2]:
        draws = model.risk(encoded, inputs).mean(0)[:, None] + model.shifts(encoded, inputs).transpose(0, 1).flatten(1)
        lower, upper = draws.quantile(torch.tensor([0.5 - BAND / 2, 0.5 + BAND / 2]).to(draws), dim=1)
        tables.append(pd.DataFrame({"inputs": inputs, "covered": ((lower <= full) & (full <= upper)).cpu().numpy()}))
    return pd.concat(tables)
