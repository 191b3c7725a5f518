"""Gene files' samples, as profiles that fit a model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from flowsurv.checkpoint.store import Checkpoint
from flowsurv.errors import FlowSurvError, Note, Severity
from flowsurv.files.tables import Source
from flowsurv.genes.coverage import Coverage, coverages
from flowsurv.genes.hgnc import GeneNames
from flowsurv.genes.names import KIND_NAMES, RNA, split_feature
from flowsurv.genes.profiles import Profiles, name_after
from flowsurv.genes.read import Paths, read_files
from flowsurv.identifiers import Roster, barcode, is_normal, sample_type
from flowsurv.prediction.population import check_species
from flowsurv.prediction.rna_input import CancerType, Placed, RnaPlacer

MIN_EXPLAINED = 0.1
"""A panel that explains less of the gene score tells next to nothing: it would turn a C-index of 0.65 into 0.55."""
_NEARLY_ALL = 0.95


@dataclass(frozen=True, eq=False)
class GeneInput:
    """One sample: the model's features in order, on the training table's scale, NaN where unknown."""

    sample: str
    values: np.ndarray
    notes: list[Note] = field(default_factory=list)
    unit: str | None = None
    """What the RNA was read as; None without RNA."""
    reference: str | None = None
    """What the RNA was placed against; None where it was used as it is."""
    coverage: Coverage | None = None
    refusal: FlowSurvError | None = None
    """Why this sample cannot be scored, where others in its file can. Its values are then all unknown."""
    names: list[str] = field(default_factory=list)
    """What each of the files that were joined calls this sample. A case checks that they name one patient."""
    files: list[str] = field(default_factory=list)


class _Features:
    """A model's gene features by kind: their symbols, and their positions among all."""

    def __init__(self, features: Sequence[str]) -> None:
        self.symbols: dict[str, list[str]] = {}
        self.places: dict[str, list[int]] = {}
        for place, (symbol, kind) in enumerate(map(split_feature, features)):
            self.symbols.setdefault(kind, []).append(symbol)
            self.places.setdefault(kind, []).append(place)
        self.names = GeneNames({symbol for symbols in self.symbols.values() for symbol in symbols})


_features = lru_cache(maxsize=16)(_Features)


def read_genes(
    model: Checkpoint,
    path: Paths | np.ndarray | torch.Tensor | None = None,
    *,
    mutations: Paths | None = None,
    copy_number: Paths | None = None,
    reference: Source | None = None,
    unit: str | None = None,
    cancer_type: CancerType | None = None,
) -> list[GeneInput]:
    """The samples in one or more files, folders or tables, with each sample's RNA, copy number and mutations joined.

    An array holds the model's gene features in their order. Raw RNA is placed against `reference`: one of
    `model.card.rna.references`, `batch`, or a table of tumours. `cancer_type` is needed where the model has a scale
    for each. `unit` overrules what the values suggest. A sample that cannot be scored has a `refusal`, which is raised
    only if every sample has one.
    """
    layout = model.card.layout
    if not layout.genes:
        raise FlowSurvError("This model was trained without genes, so it cannot take them.")
    features = _features(tuple(layout.genes))
    given = _labelled(path, layout.genes) if isinstance(path, np.ndarray | torch.Tensor) else path
    unread: dict[Path, FlowSurvError] = {}
    files = read_files(given, mutations, copy_number, features.names.find, refused=unread)
    parts, shared_notes = _usable(files, features, model)
    placed: dict[Profiles, list[Placed]] = {}
    if rna := [part for part in parts if part.kind == RNA]:
        placer = RnaPlacer(model, features.symbols[RNA], reference, unit, cancer_type)
        placed = dict(zip(rna, placer.place(rna), strict=True))

    names, rows = _join(parts, model.roster)
    values = np.full((len(names), len(layout.genes)), np.nan, np.float32)
    notes: list[list[Note]] = [[] for _ in names]
    sources: list[dict[str, str]] = [{} for _ in names]
    scales = {row: one for part in placed for row, one in zip(rows[part], placed[part], strict=True)}
    for part in parts:
        table = [one.values for one in placed[part]] if part in placed else part.of_genes(features.symbols[part.kind])
        values[np.ix_(rows[part], features.places[part.kind])] = table
        for row, name in zip(rows[part], part.values.index, strict=True):
            sources[row][part.path.name] = name
            notes[row] += part.notes

    samples = []
    found = coverages(np.isfinite(values), features.places, layout.groups, partial(_explained, model))
    for row, (name, coverage) in enumerate(zip(names, found, strict=True)):
        scale = scales.get(row, Placed(values[row]))
        refusal = scale.refusal or _too_few(name, coverage)
        samples.append(
            GeneInput(
                name,
                values[row] * np.nan if refusal else values[row],
                [] if refusal else [*scale.notes, *notes[row], *shared_notes, *_sample_notes(name, coverage)],
                scale.unit,
                scale.reference,
                coverage,
                refusal,
                list(dict.fromkeys(sources[row].values())),
                list(sources[row]),
            )
        )
    for file, error in unread.items():
        name = name_after(file)
        samples.append(GeneInput(name, values[0] * np.nan, refusal=error, names=[name], files=[file.name]))
    if samples[0].refusal and all(genes.refusal for genes in samples):
        raise samples[0].refusal
    return samples


def _labelled(array: np.ndarray | torch.Tensor, features: list[str]) -> pd.DataFrame:
    values = np.atleast_2d(array.detach().cpu().double().numpy() if isinstance(array, torch.Tensor) else array)
    if values.ndim != 2 or values.shape[1] != len(features) or not len(values):
        raise FlowSurvError(
            f"An array of genes needs a row for each sample and this model's {len(features)} gene features as its "
            f"columns, but its shape is {tuple(array.shape)}. Give a DataFrame with the genes' names instead."
        )
    return pd.DataFrame(values, [f"sample {row + 1}" for row in range(len(values))], features)


@torch.no_grad()
def _explained(model: Checkpoint, known: np.ndarray) -> list[float]:
    """For each row of [samples, features], how much of the gene score those features explain, averaged over folds."""
    if known.all():
        return [1.0] * len(known)
    shares = [
        fold.gene_imputer.explained(torch.tensor(known, device=fold.device), fold.gene_coefficients).cpu()
        for fold in model.folds.values()
    ]
    return (torch.stack(shares).mean(0).numpy() * known.any(1)).tolist()


def _too_few(name: str, coverage: Coverage) -> FlowSurvError | None:
    """A whole kind, such as a MAF's mutations, is no panel: the user has nothing more of it to give."""
    if coverage.explained >= MIN_EXPLAINED or any(2 * kind.found >= kind.total for kind in coverage.kinds.values()):
        return None
    return FlowSurvError(
        f"The sample {name} has {coverage.found} of this model's {coverage.total} gene features. They explain "
        f"{coverage.explained:.0%} of its gene score, and at least {MIN_EXPLAINED:.0%} is needed. Give more genes.",
        kind="too-few-genes",
    )


def _sample_notes(name: str, coverage: Coverage) -> list[Note]:
    notes = []
    if is_normal(name):
        text = "This sample's name marks normal tissue, but the model knows only tumours."
        notes.append(Note("normal-tissue", text, Severity.UNRELIABLE))
    if coverage.found < coverage.total:
        text = (
            f"{coverage} of the model's gene features were found, which explain {coverage.explained:.0%} of its gene "
            "score. The rest count as unknown, so the curve is nearer the average patient's and its band is wider. "
            "The held-out accuracy is for whole profiles."
        )
        notes.append(
            Note("partial-profile", text, Severity.INFO if coverage.explained > _NEARLY_ALL else Severity.WARNING)
        )
    return notes


def _usable(
    files: dict[Path, list[Profiles]], features: _Features, model: Checkpoint
) -> tuple[list[Profiles], list[Note]]:
    """What the model can use, RNA first, and notes on the files that hold for every sample."""
    usable, notes = [], []
    for path, parts in files.items():
        notes += check_species(model, parts)
        taken = [part for part in parts if part.kind in features.symbols]
        if parts and not taken:
            kinds = " and ".join(KIND_NAMES[kind] for kind in features.symbols)
            text = f"{path.name} holds {KIND_NAMES[parts[0].kind]}, but this model takes only {kinds}."
            notes.append(Note("unused-gene-file", text))
        elif found := [part for part in taken if np.isfinite(part.of_genes(features.symbols[part.kind])).any()]:
            usable += found
        else:
            example = split_feature(model.card.layout.genes[0])[0]
            raise FlowSurvError(
                f"{path.name} has 0 of this model's {len(model.card.layout.genes)} gene features. Give values by "
                f"gene, named by symbol (such as {example}), Ensembl gene id or Entrez id.",
                kind="too-few-genes",
            )
    if not usable:
        raise FlowSurvError(notes[-1].text if notes else "Give a gene file.")
    return sorted(usable, key=lambda part: list(KIND_NAMES).index(part.kind)), notes


def _join(parts: list[Profiles], roster: Roster) -> tuple[list[str], dict[Profiles, list[int]]]:
    """The samples' names, and for each part the sample that each of its rows belongs to."""
    given = [name for part in parts for name in part.values.index]
    if len(given) == len(parts) == len({part.kind for part in parts}):
        named = next((name for name in given if roster.find(name) or barcode(name)), given[0])
        return [named], {part: [0] for part in parts}

    names: list[str] = []
    rows: dict[Profiles, list[int]] = {}
    by_key: dict[tuple[str, int], list[int]] = defaultdict(list)
    has: set[tuple[int, str]] = set()
    for part in parts:
        rows[part], before = [], len(names)
        for name in part.values.index:
            # The RNA and the DNA of one tumour have different aliquot barcodes.
            same = by_key[barcode(name) or name.casefold(), sample_type(name)]
            exact = [row for row in same if names[row] == name]
            if exact and (exact[0], part.kind) in has:
                raise FlowSurvError(
                    f"Two files hold the {KIND_NAMES[part.kind]} of {name}. Give one, or rename a sample."
                )
            free = exact or [row for row in same if (row, part.kind) not in has]
            if not free:
                free = [len(names)]
                same += free
                names.append(name)
            has.add((free[0], part.kind))
            rows[part].append(free[0])
        alone = sum(other.kind == part.kind for other in parts) == 1
        if before and alone and min(rows[part]) >= before:
            raise FlowSurvError(
                f"No sample in {part.path.name} ({names[before]}) is named like one in {parts[0].path.name} "
                f"({names[0]}). Name each sample alike in every file."
            )
    return names, rows
