"""Where a model's comparison is kept. A comparison belongs to one model, and not to whichever has its name."""

from pathlib import Path

from flowsurv.checkpoint.store import Checkpoint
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
    """The one made here for this model, or else one under its name that was shipped with it or run on its data."""
    if made := load_comparison(comparison_folder(folder, model)):
        return made
    named = load_comparison(folder.parent / COMPARISONS / folder.name)
    return named if named and (folder.parent == CHECKPOINTS or named.belongs_to(model)) else None
