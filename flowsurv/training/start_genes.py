"""What the linear stage learns about genes without outcomes: their scale, factors, groups and group axes."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from flowsurv.genes.names import split_feature
from flowsurv.model.fold import FoldModel
from flowsurv.model.unknowns import FACTORS
from flowsurv.training.linear import principal_axes, row_length


def fit_genes(
    model: FoldModel, values: Tensor, features: Sequence[str], kind_variance: Mapping[str, float]
) -> tuple[Tensor, Tensor]:
    """Returns the scaled values, and a weight a feature under which their total variance is 1."""
    summary, imputer = model.gene_summary, model.gene_imputer
    scaled = model.gene_scaler.fit(values)
    weight = torch.tensor([kind_variance[split_feature(name)[1]] for name in features]).sqrt().to(scaled)
    weight /= row_length(scaled * weight)

    factors = (scaled * weight) @ principal_axes(scaled * weight, FACTORS)
    imputer.fit(scaled, values.isfinite(), factors, features)
    scaled, _ = imputer(scaled, values.isfinite(), summary.coefficients)

    if summary.learns_groups:
        labels = _cluster(imputer.loadings, model.token_count)
        summary.columns, summary.sizes = labels.argsort(stable=True), labels.bincount(minlength=model.token_count)
    count = summary.basis.shape[1]
    bases = []
    for group in summary.columns.split(summary.sizes.tolist()):
        axes = weight[group, None] * principal_axes(scaled[:, group] * weight[group], count)
        bases.append(axes * count**0.5 / row_length(scaled[:, group] @ axes))
    summary.basis = torch.cat(bases).half().float()
    return scaled, weight


def _cluster(loadings: Tensor, groups: int) -> Tensor:
    """Genes that rise and fall together, by k-means on the direction of their factor loadings."""
    from sklearn.cluster import KMeans

    directions = torch.nn.functional.normalize(loadings, dim=1).cpu()
    clusters = KMeans(min(groups, len(directions.unique(dim=0))), n_init=3, random_state=0).fit(directions.numpy())
    return torch.tensor(clusters.labels_, dtype=torch.long, device=loadings.device)
