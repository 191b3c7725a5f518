"""Shipped models whose references and medians are made afresh from the shared data."""

import shutil
from dataclasses import replace
from functools import cache

import pandas as pd
import pytest

import flowsurv
from flowsurv.cohorts.public.gene_lengths import with_gene_lengths
from flowsurv.cohorts.public.references import take_medians, take_references
from flowsurv.cohorts.public.tcga_sources import STUDIES
from flowsurv.cohorts.rna import scale_rna


@pytest.fixture(scope="session")
def rebuilt(data, tmp_path_factory):
    """Gives a model and its RNA table. With `hidden`, nothing is known of the cancer's own reference tumours."""

    @cache
    def build(code, hidden=False):
        model, study, folder = flowsurv.load(f"tcga-{code}"), STUDIES[f"tcga-{code}"], tmp_path_factory.mktemp(code)
        slides = pd.read_csv(next(data.glob(f"mirror/*/PORPOISE/*/*/tcga_{code}_*")), low_memory=False)
        features = [name for name in model.card.layout.genes if name.endswith("_rnaseq")]
        table = slides.drop_duplicates("case_id").set_index("case_id").rename(columns=str.upper)
        table = table[list(map(str.upper, features))].set_axis(features, axis=1)
        table.head(1).to_csv(folder / "genes.csv")
        references = shutil.copytree(
            data / "rna-references", folder / "given", ignore=shutil.ignore_patterns(*[f"{code}_*"] * hidden)
        )
        references.chmod(0o700)
        take_references(study, references, folder, required=not hidden)
        take_medians(study, data / "rna-medians" / "medians.csv.gz", references, folder)
        scale = scale_rna(table, model.heldout.drop_duplicates("case_id").set_index("case_id"), folder, None)[1]
        card = model.card.model_copy(update={"rna": with_gene_lengths(scale, features, [])})
        replace(model.checkpoint, card=card).save(folder / "model")
        return flowsurv.load(folder / "model"), table

    return build


@pytest.fixture(scope="session")
def lung(rebuilt):
    return rebuilt("luad")


@pytest.fixture(scope="session")
def glioma(rebuilt):
    return rebuilt("gbmlgg")


@pytest.fixture(scope="session")
def medians(data):
    return pd.read_csv(data / "rna-medians" / "medians.csv.gz", index_col=0).drop(columns="Symbol")
