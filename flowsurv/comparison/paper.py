"""The C-indexes that the paper reports for its model (Tables I and II)."""

PROTOCOL = (
    "The paper stops training on the C-index of a validation set that seems to be the scored fold, tunes each cohort "
    "separately and uses other slide features. Here nothing is chosen on the scored fold, and one configuration "
    "serves every cohort, so the figures are not directly comparable."
)

_COHORTS = ("tcga-blca", "tcga-brca", "tcga-gbmlgg", "tcga-luad", "tcga-ucec")
_BY_INPUTS = {
    "slide+genes": (0.727, 0.714, 0.879, 0.725, 0.733),
    "genes": (0.713, 0.695, 0.864, 0.707, 0.712),
    "slide": (0.669, 0.657, 0.837, 0.653, 0.694),
}
PAPER = {cohort: {inputs: values[i] for inputs, values in _BY_INPUTS.items()} for i, cohort in enumerate(_COHORTS)}
