"""What lets a TCGA model take one raw RNA file: tables of reference tumours, or each gene's median in the cancer."""

import shutil
from pathlib import Path

from flowsurv.cohorts.public.tcga_sources import Study
from flowsurv.cohorts.rna import REFERENCES, reference_name
from flowsurv.errors import FlowSurvError

MEDIANS_CREDIT = "Human Protein Atlas (proteinatlas.org, CC BY-SA) and GDC: each gene's median in cancers and tissues"


def take_references(study: Study, references: Path | None, medians: Path | None, folder: Path) -> list[str]:
    """Copy the study's own tables, named like `luad_tpm.csv.gz`, and the medians. Return the credits that they need."""
    if not study.rna_scales:
        return []
    for name in study.rna_scales if references else ():
        found = [path for path in sorted(references.glob("*")) if reference_name(path) == name] if references else []
        if len(found) > 1 or not (found or medians):
            raise FlowSurvError(
                f"{references} needs one table named like {name.lower()}_tpm.csv.gz; it has {len(found)}."
            )
        for path in found:
            (folder / REFERENCES).mkdir(exist_ok=True)
            shutil.copyfile(path, folder / REFERENCES / path.name)
    if medians:
        shutil.copyfile(medians, folder / f"medians{''.join(medians.suffixes)}")
    return [MEDIANS_CREDIT] if medians else []
