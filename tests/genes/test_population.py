"""Raw RNA gets the curve of the right population: its tissue, its cancer type and its pipeline."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from flowsurv import FlowSurvError
from flowsurv.errors import Severity
from flowsurv.prediction.gene_input import read_genes
from flowsurv.prediction.resemblance import Resemblance, resembles


def tumours(data, code):
    return pd.read_csv(data / "rna-references" / f"{code}_tpm.csv.gz", index_col=0)


def percentiles(model, genes, **options):
    return np.array([p.percentile for p in model.predict(model.read(genes=genes, **options))])


def kinds(sample):
    return {note.kind: note.severity for note in sample.notes}


@pytest.mark.parametrize("code", ["luad", "brca"])
def test_medians_alone_place_a_raw_sample_like_its_table_row(rebuilt, data, code):
    (model, table), raw = rebuilt(code, hidden=True), tumours(data, code)
    cases = model.read(genes=raw)
    assert {case.genes.reference for case in cases} == {f"{code.upper()} (medians of GDC's tumours)"}
    assert sum("far-profile" in kinds(case.genes) for case in cases) <= 4
    placed, rows = model.predict(cases), model.predict(model.read(genes=table.loc[raw.columns]))
    assert spearmanr([p.risk for p in placed], [p.risk for p in rows]).statistic >= 0.95
    assert np.median([abs(a.percentile - b.percentile) for a, b in zip(placed, rows, strict=True)]) <= 5
    assert len(placed) == 40 and len(model.card.rna.model_dump_json()) < 70_000


@pytest.mark.parametrize(("code", "scale", "column"), [("coadread", "COADREAD", "COAD"), ("gbmlgg", "LGG", "LGG")])
def test_each_pipeline_meets_its_own_reference(rebuilt, data, medians, code, scale, column):
    model, table = rebuilt(code)
    if model.card.rna.types:
        table = table.loc[model.heldout.query("type == @scale")["case_id"].unique()]
    # The median GDC tumour should fall where the table's median row does.
    (expected,) = percentiles(model, table.median())
    assert percentiles(model, medians[f"FPKM_{column}"], cancer_type=scale) == pytest.approx([expected], abs=4)
    for name, sample in tumours(data, scale.lower()).iloc[:, :4].items():
        (by_rsem,) = read_genes(model.checkpoint, sample, cancer_type=scale)
        assert "medians" not in by_rsem.reference, name
    # A real tumour's differences from its median, around this cancer's median.
    breast = tumours(data, "brca").iloc[:, :4]
    symbols = pd.read_csv(data / "rna-medians" / "medians.csv.gz", usecols=[0, 1], index_col=0)["Symbol"]
    levels = medians.groupby(symbols).first().reindex(breast.index)
    for _, sample in breast.mul(levels[f"FPKM_{column}"] / (levels["FPKM_BRCA"] + 0.01), axis=0).items():
        assert "medians" in read_genes(model.checkpoint, sample, cancer_type=scale)[0].reference


@pytest.mark.parametrize(
    ("column", "words"), [("FPKM_KIRC", "kidney"), ("FPKM_BRCA", "breast"), ("FPKM_LUSC", "squamous")]
)
def test_another_cancer_is_refused_unless_the_user_insists(lung, medians, column, words):
    with pytest.raises(FlowSurvError, match=words) as refusal:
        lung[0].read(genes=medians[column])
    assert refusal.value.note.option.name == "other_cancer"
    (case,) = lung[0].read(genes=medians[column], other_cancer=True)
    assert kinds(case.genes)["other-cancer"] == Severity.UNRELIABLE


def test_normal_lung_is_flagged_and_lung_tumours_are_not(lung, medians, data):
    for sample in (medians["nTPM_lung"], np.log2(medians["nTPM_lung"] + 1)):
        assert kinds(lung[0].read(genes=sample)[0].genes)["normal-tissue"] == Severity.UNRELIABLE
    own = [kinds(sample) for sample in read_genes(lung[0].checkpoint, tumours(data, "luad"))]
    assert not any({"other-cancer", "normal-tissue"} & set(found) for found in own)


def test_lung_tumours_do_not_pass_the_breast_model(rebuilt, data):
    found = [kinds(sample) for sample in read_genes(rebuilt("brca")[0].checkpoint, tumours(data, "luad"))]
    assert sum("other-cancer" in one for one in found) >= 36
    assert all({"other-cancer", "other-tissue"} & set(one) for one in found)


def test_a_profile_is_offered_the_model_that_it_resembles(lung, rebuilt, medians, data, tmp_path):
    models = [str(tmp_path / name) for name in ("lung", "breast")]
    lung[0].checkpoint.save(tmp_path / "lung")
    rebuilt("brca")[0].checkpoint.save(tmp_path / "breast")
    counts = data / "gene-files" / "brca_TCGA-A2-A0ET.htseq.counts.gz"
    assert resembles(counts, models) == Resemblance("breast cancer", models[1], False)
    assert resembles(medians["nTPM_liver"], models) == Resemblance("normal liver", None, True)
    assert resembles(lung[1].head(3), models) is None and resembles(tmp_path / "absent.csv", models) is None


def test_a_batch_of_gliomas_needs_its_types_and_honours_each_patients(glioma, data):
    model, table = glioma[0], pd.read_csv(data / "external" / "freije_glioma.csv.gz", index_col=0)
    gbm = table["Histology"] == "GBM"
    for options in ({}, {"reference": "batch"}):
        with pytest.raises(FlowSurvError, match="GBM or LGG") as refusal:
            model.read(genes=table[gbm], **options)
        assert refusal.value.note.option.name == "cancer_type"
    alone = model.read(genes=table[gbm], cancer_type="GBM")
    # Of these 59 patients, 15% lived three years.
    assert np.mean([np.interp(36, p.times, p.survival) for p in model.predict(alone)]) < 0.3

    types = table["Histology"].to_dict() | {table.index[-1]: "meningioma"}
    del types[table.index[-2]]
    *typed, untyped, other = read_genes(model.checkpoint, table, cancer_type=types)
    assert untyped.refusal.note.kind == other.refusal.note.kind == "cancer-type"
    assert {genes.reference for genes in typed} == {"batch, as GBM (59 tumours)", "batch, as LGG (24 tumours)"}
    np.testing.assert_allclose(
        [genes.values for genes in typed if gbm[genes.sample]], [case.genes.values for case in alone]
    )


def test_z_scores_from_elsewhere_are_placed_by_rank_and_type(glioma, lung, data):
    def standardised(table):
        return ((table - table.mean()) / table.std()).round(3)

    def three_years(genes, **options):
        return np.mean([np.interp(36, p.times, p.survival) for p in model.predict(model.read(genes=genes, **options))])

    model, table = glioma[0], pd.read_csv(data / "external" / "freije_glioma.csv.gz", index_col=0)
    scores = standardised(table[table["Histology"] == "GBM"].iloc[:, 7:])
    with pytest.raises(FlowSurvError, match="GBM or LGG"):
        model.read(genes=scores)
    assert three_years(scores, cancer_type="GBM") < 0.3 and three_years(scores.head(6), cancer_type="GBM") < 0.3
    assert "cancer-type" in kinds(model.read(genes=scores.head(1))[0].genes)

    own = glioma[1].head(30).set_axis([f"renamed {n}" for n in range(30)])
    for genes, (_, row) in zip(read_genes(model.checkpoint, own, cancer_type="GBM"), own.iterrows(), strict=True):
        np.testing.assert_array_equal(genes.values[np.isfinite(genes.values)], row.astype(np.float32))

    raw = tumours(data, "luad").T
    assert np.median(np.abs(percentiles(lung[0], standardised(raw)) - percentiles(lung[0], raw))) <= 5
