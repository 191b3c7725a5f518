"""What lets a TCGA model take one raw RNA file: tables of reference tumours, or each gene's median in the cancer."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from flowsurv.cohorts.public.tcga_sources import Study
from flowsurv.cohorts.rna import MEDIANS, OWN, REFERENCES, SPREAD, reference_name
from flowsurv.errors import FlowSurvError
from flowsurv.files.tables import Table, numbers, read_table
from flowsurv.genes.hgnc import GeneNames
from flowsurv.genes.names import RNA, split_feature
from flowsurv.genes.read import read_reference
from flowsurv.genes.reference import Reference, unpack
from flowsurv.genes.tissues import CREDIT, NORMAL

_COLUMN = re.compile(r"FPKM_([A-Z]+)|nTPM_(\w+)")


def take_references(study: Study, references: Path, folder: Path, required: bool) -> None:
    """Copy the study's own tables, which are named like `luad_tpm.csv.gz`."""
    for name in study.rna_scales:
        found = [path for path in sorted(references.glob("*")) if reference_name(path) == name]
        if len(found) > 1 or (required and not found):
            raise FlowSurvError(
                f"{references} needs one table named like {name.lower()}_tpm.csv.gz; it has {len(found)}."
            )
        for path in found:
            (folder / REFERENCES).mkdir(exist_ok=True)
            shutil.copyfile(path, folder / REFERENCES / path.name)


def take_medians(study: Study, medians: Path, references: Path | None, folder: Path) -> list[str]:
    """Write the medians of the genes in the folder's table, with their spread. Return the credits that they need."""
    if not study.rna_scales:
        return []
    features = map(split_feature, Table(folder / "genes.csv").header[1:])
    symbols = [symbol for symbol, kind in features if kind == RNA]
    names = GeneNames(symbols)
    table = _read_medians(medians, names).reindex(symbols)
    own = {scale: [tissue for tissue in table if tissue in scale] for scale in study.rna_scales}
    if not all(own.values()) or table.notna().all(axis=1).mean() < 0.5:
        raise FlowSurvError(
            f"{medians.name} lacks the medians of {study.code.upper()}. It needs a row for each gene, and a column for "
            "each tissue, named like FPKM_LUAD for a cancer and like nTPM_lung for a normal tissue."
        )
    table = table.assign(**{OWN + scale: table[tissues].mean(axis=1) for scale, tissues in own.items()})
    variances = []
    for path in sorted(references.glob("[!.]*")) if references else ():
        values, unit = read_reference(path, names.find, symbols)
        variances.append(unpack(Reference.of(unit.linear(values.to_numpy()), unit).sd) ** 2)
    table[SPREAD] = np.sqrt(pd.DataFrame(variances, columns=symbols, dtype=float).mean())
    table.to_csv(folder / MEDIANS, index_label="gene", float_format="%.4g")
    return [CREDIT]


def _read_medians(path: Path, names: GeneNames) -> pd.DataFrame:
    """[symbols, tissues]. The first column names the gene."""
    rows = read_table(path)
    rows.index = pd.Index([match[0] if (match := names.find(str(name))) else None for name in rows.iloc[:, 0]])
    columns = {header: found for header in rows if (found := _COLUMN.fullmatch(header))}
    values = numbers(rows.loc[rows.index.notna() & ~rows.index.duplicated(), list(columns)], path.name)
    return values.set_axis([found[1] or NORMAL + found[2].replace("_", " ") for found in columns.values()], axis=1)
