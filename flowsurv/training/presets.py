"""Named configurations: the standard one, and the paper's as it is written."""

from flowsurv.errors import FlowSurvError, Option
from flowsurv.model.tokens.network import LOSS_WEIGHTS, PAPER_SIZES
from flowsurv.training.settings import Settings

PRESETS = ("standard", "paper")

# Section V-C: the weights of reconstruction and alignment, the learning rate and the epochs.
_PAPER = {
    "TCGA-BLCA": (0.1, 0.05, 1e-3, 50),
    "TCGA-BRCA": (0.5, 0.05, 5e-3, 20),
    "TCGA-GBMLGG": (1.0, 0.05, 1e-3, 30),
    "TCGA-LUAD": (0.1, 0.20, 1e-3, 50),
    "TCGA-UCEC": (0.5, 0.10, 1e-4, 50),
}
_COMMONEST = _PAPER["TCGA-BLCA"]
_NO_LIMIT = 10**9


def settings_for(preset: str | None, title: str, given: Settings | None = None) -> Settings:
    """The preset's settings for the cohort of this title, and over them whatever was set in `given`."""
    if preset not in (None, *PRESETS):
        text = f"There is no preset '{preset}'. Choose from: {', '.join(PRESETS)}."
        raise FlowSurvError(text, kind="unknown-preset", option=Option("preset"))
    if preset != "paper":
        return given or Settings()
    reconstruction, alignment, rate, epochs = next((own for name, own in _PAPER.items() if name in title), _COMMONEST)
    paper = Settings(
        sizes=PAPER_SIZES,
        steps=_NO_LIMIT,
        batch=16,
        learning_rate=rate,
        weight_decay=0,
        epochs=epochs,
        loss_weights={"reconstruction": reconstruction, "alignment": alignment},
    )
    if given is None:
        return paper
    own = given.model_dump(exclude_unset=True)
    weights = {name: weight for name, weight in given.loss_weights.items() if weight != LOSS_WEIGHTS[name]}
    return paper.changed(**own | {"loss_weights": weights, "sizes": own.get("sizes", {}) | {"kind": "paper"}})
