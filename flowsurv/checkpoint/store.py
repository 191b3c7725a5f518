"""A checkpoint folder: the fold ensemble, its card and its held-out results."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from flowsurv.checkpoint.card import FORMAT_VERSION, Card
from flowsurv.checkpoint.catalogue import CARD, shipped_names
from flowsurv.checkpoint.migrations import card_from_format_1, weights_from_format_1
from flowsurv.checkpoint.recognition import Evidence, Known, by_fingerprints, by_risks, weigh
from flowsurv.cohorts.covariates import Covariates
from flowsurv.cohorts.fingerprints import Fingerprints, outcomes_digest
from flowsurv.errors import FlowSurvError, Option
from flowsurv.files.atomic import check_free, new_folder
from flowsurv.files.tables import as_text, from_text
from flowsurv.files.text_files import read_text
from flowsurv.files.versioned import read_versioned, write_versioned
from flowsurv.identifiers import Roster, barcode
from flowsurv.model.batches import Inputs
from flowsurv.model.fold import FoldModel
from flowsurv.model.kinds import new_model
from flowsurv.runtime.device import best_device
from flowsurv.runtime.memory import enough_memory
from flowsurv.runtime.paths import CHECKPOINTS

WEIGHTS, HELDOUT = "weights.safetensors", "heldout.csv"
FILES = CARD, WEIGHTS, HELDOUT
_TEXT_COLUMNS = ("case_id", "type")
_PRINTS = "fingerprints."


@dataclass(frozen=True, eq=False)
class Checkpoint:
    card: Card
    folds: dict[int, FoldModel]
    heldout: pd.DataFrame
    fingerprints: Fingerprints | None = None
    """A row for each of `patients`. Models of format 1 have none."""

    @cached_property
    def patients(self) -> pd.DataFrame:
        """The training cohort sorted by id, with `fold`, `time` and `event`."""
        return self.heldout.drop_duplicates("case_id").set_index("case_id")[["fold", "time", "event"]].sort_index()

    @cached_property
    def covariates(self) -> Covariates:
        """Those that the model takes, with the levels and the ranges that it has seen."""
        return self.card.cohort.covariates_in(self.card.layout.clinical, self.heldout)

    @cached_property
    def roster(self) -> Roster:
        return Roster(self.patients.index)

    @cached_property
    def identity(self) -> str:
        """The same for every copy of this model, and for no other."""
        return _digest(self.card.model_dump_json(include={"seed", "bins", "scores"}), self._tensors())

    def recognise(
        self, names: Sequence[str], tiles: np.ndarray | None = None, genes: np.ndarray | None = None
    ) -> Known | None:
        """The training patient whom these inputs belong to, if any. Inputs of several are refused.

        `names` are the ids, sample names and file names that came with them. `tiles` is [tiles, features], and
        `genes` holds the model's gene features on its scale, with NaN for those that are unknown.
        """
        layout = self.card.layout
        bag = torch.empty(0, layout.tile_features) if tiles is None else torch.from_dlpack(tiles)
        values = torch.tensor(np.full(len(layout.genes), np.nan) if genes is None else genes, dtype=torch.float32)
        inputs = Inputs([bag], values[None], torch.full((1, len(layout.clinical)), torch.nan))
        return self._evidence([names], inputs)[0].verdict(self.patients["fold"])

    def recognise_all(self, ids: Sequence[str], inputs: Inputs) -> dict[str, Known]:
        """The training patients among a cohort, by their ids in that cohort.

        If most of the shared ids turn out to be strangers', the cohort has its own numbering, and no id decides.
        """
        found = self._evidence([[case_id] for case_id in ids], inputs)
        trust_ids = sum(bool(own.refuted) for own in found) <= sum(bool(own.by_id) for own in found)
        verdicts = (own.verdict(self.patients["fold"], trust_ids) for own in found)
        return {case_id: known for case_id, known in zip(ids, verdicts, strict=True) if known}

    def learned_from(self, patients: pd.DataFrame) -> bool:
        """Whether a table of patients by id holds all of this model's, with the same times and events."""
        return outcomes_digest(patients.reindex(self.patients.index)) == outcomes_digest(self.patients)

    def _evidence(self, names: Sequence[Sequence[str]], inputs: Inputs) -> list[Evidence]:
        if self.fingerprints:
            found = by_fingerprints(self.fingerprints, inputs, self.card.layout.tile_features)
        else:
            namesakes = [any(self.roster.find(name) and not barcode(name) for name in own) for own in names]
            found = by_risks(self.folds, self.heldout, self.patients, inputs, any(namesakes))
        return [weigh(own, self.roster, self.patients.index, like) for own, like in zip(names, found, strict=True)]

    def _tensors(self) -> dict[str, torch.Tensor]:
        prints = self.fingerprints.arrays() if self.fingerprints else {}
        return {_PRINTS + name: torch.tensor(values) for name, values in prints.items()} | {
            f"{fold}.{name}": _smallest(tensor.cpu())
            for fold, model in self.folds.items()
            for name, tensor in model.state_dict().items()
        }

    def save(self, folder: Path, overwrite: bool = False) -> None:
        check_target(folder, overwrite)
        with new_folder(folder, FILES if overwrite else (), last=CARD) as partial:
            self.write(partial)

    def write(self, folder: Path) -> None:
        """Fill an empty folder that the caller puts into place."""
        guarded = {
            name: self.heldout[name].map(as_text, na_action="ignore") for name in _TEXT_COLUMNS if name in self.heldout
        }
        self.heldout.assign(**guarded).to_csv(folder / HELDOUT, index=False)
        write_versioned(folder / CARD, self.card, FORMAT_VERSION)
        tensors = self._tensors()
        (folder / WEIGHTS).write_bytes(save(tensors, {"sha256": _checksum(folder, tensors)}))


class Loaded(Protocol):
    """Something that holds a checkpoint, as `flowsurv.Model` does."""

    checkpoint: Checkpoint


AnyModel = Checkpoint | Loaded | str | Path


def as_checkpoint(model: AnyModel) -> Checkpoint:
    if isinstance(model, str | Path):
        return load_checkpoint(model)
    return model if isinstance(model, Checkpoint) else model.checkpoint


def check_target(folder: Path, overwrite: bool) -> None:
    """Refuse, before any work is done, a folder that saving would damage."""
    if (folder / CARD).exists() and not overwrite:
        raise FlowSurvError(
            f"{folder} already holds a model.",
            kind="model-exists",
            option=Option("overwrite"),
            remedy="Choose another folder, or replace it with {option}.",
        )
    check_free(folder, FILES if overwrite else ())


def shipped_name(model: Checkpoint) -> str | None:
    """The name of the shipped model that this is a copy of."""
    return next((name for name in shipped_names() if load_card(name) == model.card), None)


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
    return read_versioned(find_checkpoint(name) / CARD, Card, FORMAT_VERSION, [card_from_format_1])


@enough_memory()
def load_checkpoint(name: str | Path) -> Checkpoint:
    folder, card = find_checkpoint(name), load_card(name)
    try:
        with safe_open(folder / WEIGHTS, "pt") as file:
            tensors, stated = {name: file.get_tensor(name) for name in list(file.keys())}, file.metadata() or {}
        if "sha256" in stated and stated["sha256"] != _checksum(folder, tensors):
            raise ValueError("the checksum differs")
        folds, version = {}, json.loads(read_text(folder / CARD)).get("format_version", 1)
        for fold in card.bins:
            with torch.random.fork_rng(devices=[]):
                folds[fold] = new_model(card.layout, card.sizes).requires_grad_(False)
            prefix = f"{fold}."
            own = {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
            folds[fold].load_state_dict(weights_from_format_1(own, folds[fold].state_dict()) if version == 1 else own)
            folds[fold].to(best_device())
        arrays = {k.removeprefix(_PRINTS): v.numpy() for k, v in tensors.items() if k.startswith(_PRINTS)}
        fingerprints = Fingerprints(**arrays) if arrays else None
        heldout = pd.read_csv(folder / HELDOUT, converters=dict.fromkeys(_TEXT_COLUMNS, from_text))
        if heldout["inputs"].value_counts().to_dict() != {name: score.patients for name, score in card.scores.items()}:
            raise ValueError("held-out rows are missing")
    except (OSError, SafetensorError, RuntimeError, ValueError, KeyError, TypeError) as error:
        raise FlowSurvError(
            f"The model in {folder} is damaged, incomplete or edited. Copy it or train it again."
        ) from error
    return Checkpoint(card, folds, heldout, fingerprints)


def _checksum(folder: Path, tensors: dict[str, torch.Tensor]) -> str:
    """Of all three files, whatever their line ends. The card's words on its cohort may be edited."""
    card = json.loads(read_text(folder / CARD)) | {"cohort": None}
    return _digest(json.dumps(card, sort_keys=True) + (folder / HELDOUT).read_text(encoding="utf-8"), tensors)


def _digest(text: str, tensors: dict[str, torch.Tensor]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        values = tensor.numpy()
        digest.update(f"{name}{values.dtype.str}{values.shape}".encode() + values.tobytes())
    return digest.hexdigest()


def _smallest(tensor: torch.Tensor) -> torch.Tensor:
    """Half precision where that loses nothing."""
    return (tensor.half() if torch.equal(tensor.half().float(), tensor) else tensor).contiguous()
