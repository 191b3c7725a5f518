"""A checkpoint folder: the fold ensemble, its card and its held-out results."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from flowsurv.checkpoint.card import FORMAT_VERSION, Card
from flowsurv.errors import FlowSurvError
from flowsurv.files.atomic import check_free, new_folder
from flowsurv.files.tables import as_text, from_text
from flowsurv.files.text_files import read_text
from flowsurv.files.versioned import read_versioned, write_versioned
from flowsurv.identifiers import Roster
from flowsurv.model.fold import FoldModel
from flowsurv.runtime.device import best_device
from flowsurv.runtime.paths import CHECKPOINTS

FILES = CARD, WEIGHTS, HELDOUT = "card.json", "weights.safetensors", "heldout.csv"
_TEXT_COLUMNS = ("case_id", "type")


@dataclass(frozen=True, eq=False)
class Checkpoint:
    card: Card
    folds: dict[int, FoldModel]
    heldout: pd.DataFrame

    @cached_property
    def patients(self) -> pd.DataFrame:
        """The training cohort by id, with `fold`, `time` and `event`."""
        return self.heldout.drop_duplicates("case_id").set_index("case_id")[["fold", "time", "event"]]

    @cached_property
    def roster(self) -> Roster:
        return Roster(self.patients.index)

    @cached_property
    def identity(self) -> str:
        """The same for every copy of this model, and for no other."""
        return hashlib.sha256(self.card.model_dump_json(include={"seed", "bins", "scores"}).encode()).hexdigest()

    def save(self, folder: Path, overwrite: bool = False) -> None:
        check_target(folder, overwrite)
        tensors = {
            f"{fold}.{name}": _smallest(tensor.cpu())
            for fold, model in self.folds.items()
            for name, tensor in model.state_dict().items()
        }
        guarded = {
            name: self.heldout[name].map(as_text, na_action="ignore") for name in _TEXT_COLUMNS if name in self.heldout
        }
        with new_folder(folder, FILES if overwrite else ()) as partial:
            self.heldout.assign(**guarded).to_csv(partial / HELDOUT, index=False)
            write_versioned(partial / CARD, self.card, FORMAT_VERSION)
            (partial / WEIGHTS).write_bytes(save(tensors, {"sha256": _checksum(partial, tensors)}))


def check_target(folder: Path, overwrite: bool) -> None:
    """Refuse, before any work is done, a folder that saving would damage."""
    if (folder / CARD).exists() and not overwrite:
        raise FlowSurvError(f"{folder} already holds a model. Choose another folder, or replace it with --overwrite.")
    check_free(folder, FILES if overwrite else ())


def shipped_names() -> list[str]:
    return sorted(card.parent.name for card in CHECKPOINTS.glob(f"[!.]*/{CARD}"))


def find_checkpoint(name: str | Path) -> Path:
    """A folder that holds a card, or else the shipped model of that name."""
    if (Path(name) / CARD).is_file():
        return Path(name)
    if str(name) in shipped_names():
        return CHECKPOINTS / name
    raise FlowSurvError(
        f"'{name}' is neither a folder with a {CARD} nor a shipped model ({', '.join(shipped_names())})."
    )


def load_card(name: str | Path) -> Card:
    return read_versioned(find_checkpoint(name) / CARD, Card, FORMAT_VERSION)


def load_checkpoint(name: str | Path) -> Checkpoint:
    folder, card = find_checkpoint(name), load_card(name)
    try:
        with safe_open(folder / WEIGHTS, "pt") as file:
            tensors, stated = {name: file.get_tensor(name) for name in list(file.keys())}, file.metadata() or {}
        if "sha256" in stated and stated["sha256"] != _checksum(folder, tensors):
            raise ValueError("the checksum differs")
        folds = {}
        for fold in card.bins:
            with torch.random.fork_rng(devices=[]):
                folds[fold] = card.layout.new_model(card.sizes).requires_grad_(False)
            prefix = f"{fold}."
            folds[fold].load_state_dict({k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)})
            folds[fold].to(best_device())
        heldout = pd.read_csv(folder / HELDOUT, converters=dict.fromkeys(_TEXT_COLUMNS, from_text))
        if heldout["inputs"].value_counts().to_dict() != {name: score.patients for name, score in card.scores.items()}:
            raise ValueError("held-out rows are missing")
    except (OSError, SafetensorError, RuntimeError, ValueError, KeyError, TypeError) as error:
        raise FlowSurvError(
            f"The model in {folder} is damaged, incomplete or edited. Copy it or train it again."
        ) from error
    return Checkpoint(card, folds, heldout)


def _checksum(folder: Path, tensors: dict[str, torch.Tensor]) -> str:
    """Of all three files, whatever their line ends. The card's words on its cohort may be edited."""
    card = json.loads(read_text(folder / CARD)) | {"cohort": None}
    digest = hashlib.sha256(json.dumps(card, sort_keys=True).encode())
    digest.update((folder / HELDOUT).read_text(encoding="utf-8").encode())
    for name, tensor in sorted(tensors.items()):
        values = tensor.numpy()
        digest.update(f"{name}{values.dtype.str}{values.shape}".encode() + values.tobytes())
    return digest.hexdigest()


def _smallest(tensor: torch.Tensor) -> torch.Tensor:
    """Half precision where that loses nothing."""
    return (tensor.half() if torch.equal(tensor.half().float(), tensor) else tensor).contiguous()
