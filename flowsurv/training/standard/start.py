"""The standard model's linear stage: ridge Cox scores, components, and each modality's recovery from the other."""

from dataclasses import dataclass

import torch
from torch import Tensor

from flowsurv.model.batches import Inputs
from flowsurv.model.fold import Encoded
from flowsurv.model.readout import BAND, GENES, SLIDE
from flowsurv.model.standard.fold import StandardModel
from flowsurv.model.standard.summaries import Summary
from flowsurv.training.calibrate import MIN_PAIRS
from flowsurv.training.linear import Regression, Ridge, row_length, unit_gain
from flowsurv.training.outcomes import Outcomes
from flowsurv.training.parent import Inherited, trusted
from flowsurv.training.prepare import Genes, Slides, halved
from flowsurv.training.settings import Settings
from flowsurv.training.standard.components import curved_axes, ranked_axes

_CURVED = 4
_PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0)
"""For features of total variance 1. Leave-one-out error chooses among them."""


@dataclass(frozen=True)
class Start:
    model: StandardModel
    inputs: Inputs
    outcomes: Outcomes
    settings: Settings
    inherited: Inherited

    def fit(self, slides: Slides | None, genes: Genes | None) -> Encoded:
        """Returns the training patients, with what is recovered of each as if they had been new."""
        model, has = self.model, self.inputs.has.to(self.model.device)
        clinical = model.clinical_summary(self.inputs.clinical.to(model.device))
        pooled = clinical.new_zeros(len(has), len(model.bag_pool.centre))
        scaled = clinical.new_zeros(len(has), len(model.genes.axes))
        if slides:
            pooled[has[:, SLIDE]] = self._fit_slide(slides, has[:, SLIDE], clinical)
        if genes:
            self._fit_genes(genes, has[:, GENES], clinical)
            scaled[has[:, GENES]] = genes.weighted
            scaled.div_(genes.weight.clamp(min=1e-12))
        codes = torch.stack([model.encode_pooled(pooled), model.encode_genes(scaled)], 2)
        if (paired := has[:, :2].all(1)).sum() >= MIN_PAIRS and self.settings.loss_weights["reconstruction"]:
            self._recover(codes, paired, pooled[paired, : len(model.bag_pool.detectors)], scaled)
        return Encoded(codes, clinical, has, torch.zeros_like(clinical))

    def _score(
        self, ridge: Ridge, rows: Tensor, clinical: Tensor, slopes: Tensor, penalties: tuple[float, float]
    ) -> Tensor:
        """Each member's ridge Cox coefficients.

        Deaths are few, but every patient has an age and a stage. So the fit is shrunk not towards zero but towards a
        regression of the clinical score, which it does not need at prediction, and towards a parent model's slopes.
        """
        own, lesson = self.outcomes[rows], self.settings.teacher_weight * clinical[:, rows]
        prior = trusted(slopes, ridge.x, own) + ridge.imitate(lesson, penalties[1])
        return ridge.cox(own.time, own.event, own.learns, penalties[0], prior)

    def _fit_slide(self, slides: Slides, rows: Tensor, clinical: Tensor) -> Tensor:
        pool, summary, width = self.model.bag_pool, self.model.slide, slides.means.shape[1]
        count = pool.detectors.shape[1]
        answers = slides.means.new_zeros(len(slides.means), count)
        if pool.detectors.any():
            answers = torch.stack([pool.pooled(bag.to(self.model.device)) for bag in self.inputs.bags if len(bag)])
        raw = torch.cat([slides.means, answers], 1)
        pool.centre, unit = raw.mean(0), torch.cat([slides.gain, answers.new_ones(count)])
        pool.gain = unit * unit_gain((raw - pool.centre) * unit)
        pooled = pool.standardised(raw)

        size = row_length(pooled[:, :width])
        ridge = Ridge(pooled[:, :width] / size)
        slopes = (self.inherited.slide.to(raw) * size / pool.gain[:width]).where(pool.gain[:width] > 0, 0)
        coefficients = self._score(ridge, rows, clinical, slopes, self.settings.slide_penalties) / size
        axes = ranked_axes(pooled[:, :width], ridge.axes, summary.axes.shape[1] - count)
        _store(
            summary, torch.nn.functional.pad(coefficients, (0, count)), torch.block_diag(axes, torch.eye(count).to(raw))
        )
        return pooled

    def _fit_genes(self, genes: Genes, rows: Tensor, clinical: Tensor) -> None:
        x, summary = genes.weighted, self.model.genes
        slopes = (self.inherited.genes.to(x) / genes.weight).where(genes.weight > 0, 0)
        coefficients = self._score(Ridge(x, genes.axes), rows, clinical, slopes, self.settings.gene_penalties)
        curved = curved_axes(x, self.model.gene_scaler.is_rna, self.outcomes[rows], _CURVED)
        axes = torch.cat([ranked_axes(x, genes.axes, summary.axes.shape[1] - _CURVED), curved], 1)
        _store(summary, coefficients * genes.weight, axes * genes.weight[:, None])

    def _recover(self, codes: Tensor, paired: Tensor, means: Tensor, scaled: Tensor) -> None:
        """Regress each modality on the other, and put the leave-one-out predictions into `codes`.

        Regressing the gene score on the slide is the same as recovering every gene and scoring those. Only RNA is
        recovered: mutations and copy numbers that were guessed from a slide were found to do harm.
        """
        model, size = self.model, row_length(means)
        from_slide, real = Regression(means / size), [codes[:, paired, side, side] for side in (SLIDE, GENES)]
        rna_score = (model.gene_coefficients * model.gene_scaler.is_rna) @ scaled.T
        score = from_slide.fit(rna_score[:, paired].T, [self.settings.recovery_penalty])
        components = from_slide.fit(real[GENES][0, :, 1:], _PENALTIES)
        _store(model.genes_from_slide, score[0].T / size, components[0] / size)
        codes[:, paired, SLIDE, GENES] = _side_by_side(score[1], components[1])

        observed = real[GENES][0, :, 1:]
        from_genes = Regression((observed - observed.mean(0)) / row_length(observed))
        score, components = (from_genes.fit(y, _PENALTIES) for y in (real[SLIDE][..., 0].T, real[SLIDE][0, :, 1:]))
        _store(model.slide_from_genes, score[0].T / row_length(observed), components[0] / row_length(observed))
        codes[:, paired, GENES, SLIDE] = _side_by_side(score[1], components[1])

        if len(model.programmes.gain):
            self._fit_programmes(from_slide, size, paired, scaled)

    def _fit_programmes(self, from_slide: Regression, size: Tensor, paired: Tensor, scaled: Tensor) -> None:
        programmes = self.model.programmes
        measured = programmes.measured(scaled, ~self.inputs.genes.to(scaled).isnan())
        programmes.gain = (1 / measured.square().nanmean(0).sqrt()).nan_to_num(0, 0)
        measured = (measured * programmes.gain)[paired]
        weights, left_out = from_slide.fit(measured.nan_to_num(), _PENALTIES)
        programmes.from_slide = halved(weights / size)
        programmes.reach = (measured - left_out).abs().nanquantile(BAND, 0).nan_to_num()


def _store(summary: Summary, coefficients: Tensor, axes: Tensor) -> None:
    summary.coefficients, summary.axes = halved(coefficients), halved(axes)


def _side_by_side(scores: Tensor, components: Tensor) -> Tensor:
    """[patients, members] and [patients, components] as a `Summary` gives them."""
    return torch.cat([scores.T[..., None], components.expand(scores.shape[1], -1, -1)], -1)
