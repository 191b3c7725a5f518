"""GDC names each downloaded file at random. Its sample sheet says whose the file is, and of what tissue."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from flowsurv.errors import FlowSurvError, Note, Option
from flowsurv.files.tables import Source, plain_name, read_table
from flowsurv.genes.profiles import Profiles
from flowsurv.identifiers import NORMAL_TISSUE, TISSUE_COLUMNS, Roster, sample_type


def named_by_sheet(sheet: Source, parts: Sequence[Profiles], roster: Roster, notes: list[Note]) -> list[Profiles]:
    """Each file of one sample, under that sample's name. Files of normal tissue are left out."""
    table = read_table(sheet, all_text=True).rename(columns=plain_name)
    if not {"file_name", "sample_id"} <= set(table.columns):
        raise FlowSurvError(
            "The sample sheet needs the columns 'File Name' and 'Sample ID', as GDC's has.",
            option=Option("sample_sheet"),
        )
    listed = table.dropna(subset=["file_name", "sample_id"])
    rows = {row["file_name"].removesuffix(".gz"): row for _, row in listed.iterrows()}
    named = []
    for part in parts:
        row = rows.get(part.path.name.removesuffix(".gz"))
        if row is None or len(part.values) != 1:
            named.append(part)
        elif tumour := _tumour(row, roster):
            named.append(replace(part, values=part.values.set_axis([tumour])))
        else:
            text = f"The gene sample {row['sample_id']} is left out: the sample sheet marks it as normal tissue."
            notes.append(Note("normal-tissue-left-out", text))
    return named


def _tumour(row: pd.Series, roster: Roster) -> str | None:
    """A file that compares a tumour with normal tissue lists both, in the same order in each column."""
    lists = {name: [item.strip() for item in row[name].split(",")] for name in row.dropna().index}
    tissues = [lists[name] for name in TISSUE_COLUMNS if name in lists]
    normal = {place for kinds in tissues for place, kind in enumerate(kinds) if NORMAL_TISSUE.search(kind)}
    tumours = [name for place, name in enumerate(lists["sample_id"]) if place not in normal]
    if (name := min(tumours, key=sample_type, default=None)) and not roster.find(name) and "case_id" in lists:
        return f"{lists['case_id'][0]} {name}"  # In some projects, a sample's id does not start with its patient's.
    return name
