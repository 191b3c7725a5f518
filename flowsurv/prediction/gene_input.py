"""Gene files' samples, as profiles that fit a model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np

from flowsurv.checkpoint.card import Card
from flowsurv.checkpoint.store import Checkpoint
from flowsurv.errors import FlowSurvError, Note, Severity, as_lines
from flowsurv.genes.coverage import Coverage, coverages
from flowsurv.genes.hgnc import GeneNames
from flowsurv.genes.names import KIND_NAMES, RNA, split_feature
from flowsurv.genes.profiles import Profiles
from flowsurv.genes.read import MIN_COVERAGE, Paths, read_files
from flowsurv.identifiers import Roster, barcode, is_normal, sample_type
from flowsurv.prediction.rna_input import Placed, RnaPlacer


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
    warnings: list[str] = field(default_factory=list)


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
    path: Paths | None = None,
    *,
    mutations: Paths | None = None,
    copy_number: Paths | None = None,
    reference: str | Path | None = None,
    unit: str | None = None,
    cancer_type: str | None = None,
) -> list[GeneInput]:
    """The samples in one or more files or folders, with each sample's RNA, copy number and mutations joined.

    Raw RNA is placed against `reference`: one of `model.card.rna.references`, `batch`, or a file of tumours, whose
    `cancer_type` is needed where the model has a scale for each. `unit` overrules what the values suggest.
    """
    layout = model.card.layout
    if not layout.genes:
        raise FlowSurvError("This model was trained without genes, so it cannot take them.")
    features = _features(tuple(layout.genes))
    files = read_files(path, mutations, copy_number, features.names.find)
    parts, unused = _usable(files, features, model.card)
    rna = [part for part in parts if part.kind == RNA]
    placed: dict[Profiles, Placed] = {}
    if rna:
        placer = RnaPlacer(model, features.symbols[RNA], reference, unit, cancer_type)
        placed = dict(zip(rna, placer.place(rna), strict=True))

    names, rows = _join(parts, model.roster)
    values = np.full((len(names), len(layout.genes)), np.nan, np.float32)
    warnings: list[list[Note]] = [[] for _ in names]
    scales: dict[int, Placed] = {}
    sources: list[dict[str, str]] = [{} for _ in names]
    for part in parts:
        if part in placed:
            table, notes = placed[part].values, placed[part].notes
            scales |= dict.fromkeys(rows[part], placed[part])
        else:
            table, notes = part.of_genes(features.symbols[part.kind]), [[]] * len(part.values)
        values[np.ix_(rows[part], features.places[part.kind])] = table
        for row, name, lines in zip(rows[part], part.values.index, notes, strict=True):
            sources[row][part.path.name] = name
            warnings[row] += [*lines, *part.notes]

    samples = []
    for row, coverage in enumerate(coverages(np.isfinite(values), features.places, layout.groups)):
        if all(share.found < MIN_COVERAGE * share.total for share in coverage.kinds.values()):
            refusal = _too_few(f"The sample {names[row]}", coverage.found, model.card)
            samples.append(GeneInput(names[row], values[row] * np.nan, coverage=coverage, refusal=refusal))
            continue
        lines = [*warnings[row], *unused]
        if is_normal(names[row]):
            lines.append(
                Note(
                    "normal-tissue",
                    "This sample's name marks normal tissue, but the model knows only tumours.",
                    Severity.UNRELIABLE,
                )
            )
        if coverage.found < coverage.total:
            lines.append(
                Note(
                    "partial-profile",
                    f"{coverage} of the model's gene features were found; the rest count as unknown. "
                    "Its held-out accuracy is for whole profiles.",
                )
            )
        read_as, against = (scales[row].unit, scales[row].reference) if row in scales else (None, None)
        samples.append(
            GeneInput(
                names[row],
                values[row],
                lines,
                read_as,
                against,
                coverage,
                names=list(dict.fromkeys(sources[row].values())),
                files=list(sources[row]),
                warnings=as_lines(lines),
            )
        )
    if samples[0].refusal and all(genes.refusal for genes in samples):
        raise samples[0].refusal
    return samples


def _usable(files: dict[Path, list[Profiles]], features: _Features, card: Card) -> tuple[list[Profiles], list[Note]]:
    """What the model can use, RNA first, and a note for each file of a kind that it does not take."""
    usable, unused = [], []
    for path, parts in files.items():
        taken = [part for part in parts if part.kind in features.symbols]
        if parts and not taken:
            kinds = " and ".join(KIND_NAMES[kind] for kind in features.symbols)
            unused.append(
                Note(
                    "unused-gene-file",
                    f"{path.name} holds {KIND_NAMES[parts[0].kind]}, but this model takes only {kinds}.",
                )
            )
            continue
        found = {part: np.isfinite(part.of_genes(features.symbols[part.kind])).any(0) for part in taken}
        if all(known.mean() < MIN_COVERAGE for known in found.values()):
            raise _too_few(path.name, sum(int(known.sum()) for known in found.values()), card)
        usable += [part for part, known in found.items() if known.any()]
    if not usable:
        raise FlowSurvError(unused[0].text if unused else "Give a gene file.")
    return sorted(usable, key=lambda part: list(KIND_NAMES).index(part.kind)), unused


def _too_few(source: str, found: int, card: Card) -> FlowSurvError:
    return FlowSurvError(
        f"{source} has {found} of this model's {len(card.layout.genes)} gene features; at least {MIN_COVERAGE:.0%} of "
        "its RNA, copy-number or mutation features are needed. Give values by gene, named by symbol (such as "
        f"{split_feature(card.layout.genes[0])[0]}), Ensembl gene id or Entrez id."
    )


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
