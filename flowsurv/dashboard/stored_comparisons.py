"""Where a model's comparison is kept. A comparison belongs to one model, and not to whichever has its name."""

from pathlib import Path

import numpy as np

from flowsurv.checkpoint.store import Checkpoint
from flowsurv.comparison.experiments import OURS
from flowsurv.comparison.tables import Comparison, load_comparison
from flowsurv.dashboard.library import COMPARISONS
from flowsurv.runtime.paths import CHECKPOINTS, data_folder


def comparisons_of(folder: Path) -> Path:
    """Beside the model's folder; but those that are made here for a shipped model go with the user's data."""
    return (data_folder() if folder.parent == CHECKPOINTS else folder.parent) / COMPARISONS / folder.name


def comparison_folder(folder: Path, model: Checkpoint) -> Path:
    """Where the dashboard puts this model's comparison."""
    return comparisons_of(folder) / model.identity[:16]


def find_comparison(folder: Path, model: Checkpoint) -> Comparison | None:
    """The one made here for this model, or else one under its name that was shipped with it or repeats its scores."""
    if made := load_comparison(comparison_folder(folder, model)):
        return made
    named = load_comparison(folder.parent / COMPARISONS / folder.name)
    return named if named and (folder.parent == CHECKPOINTS or _repeats_scores(named, model)) else None


def _repeats_scores(tables: Comparison, model: Checkpoint) -> bool:
    """A comparison trains the model again as its first baseline, so the same patients and seed give the same scores."""
    ours = tables.scores[(tables.scores["experiment"] == "baselines") & (tables.scores["method"] == OURS)]
    scores = {name: (s.patients, s.c_index.value if s.c_index else np.nan) for name, s in model.card.scores.items()}
    return set(ours["inputs"]) == set(scores) and np.allclose(
        ours[["patients", "c_index"]], [scores[name] for name in ours["inputs"]], rtol=0, atol=0.002, equal_nan=True
    )
