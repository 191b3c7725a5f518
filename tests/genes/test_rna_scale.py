"""Raw RNA on a model's scale."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

import flowsurv
from flowsurv import FlowSurvError
from flowsurv.cohorts.cohort import load_cohort
from flowsurv.cohorts.public.gene_lengths import with_gene_lengths
from flowsurv.identifiers import barcode
from tests.support import QUICK, rewrite, write_cohort


def predict(model, genes, **options):
    return model.predict(model.read(genes=genes, **options))


def against_table(model, table, raw, tmp_path):
    table.loc[[barcode(p.case_id) for p in raw]].to_csv(tmp_path / "rows.csv")
    return np.array([[p.percentile for p in side] for side in (raw, predict(model, tmp_path / "rows.csv"))])


def test_downloaded_files_agree_with_their_table_rows(lung, glioma, rebuilt, data, tmp_path):
    models, pairs = {"LUAD": lung, "GBM": glioma, "BLCA": rebuilt("blca"), "BRCA": rebuilt("brca")}, []
    for name, (model, table) in models.items():
        raw = predict(model, sorted(data.glob(f"gene-files/{name.lower()}_*")), reference=name.lower())
        assert {(p.gene_unit, p.gene_reference) for p in raw} == {
            ("FPKM" if name == "LUAD" else "counts", f"{name} ({9 if name == 'BLCA' else 40} tumours)")
        }
        assert not any("far from" in line for p in raw for line in p.warnings)
        pairs.append(against_table(model, table, raw, tmp_path))
    raw, rows = np.hstack(pairs)
    assert len(raw) == 10 and np.median(np.abs(raw - rows)) <= 5 and spearmanr(raw, rows).statistic >= 0.95


def test_a_batch_can_be_its_own_reference(lung, data, tmp_path):
    raw = predict(lung[0], data / "rna-references" / "luad_tpm.csv.gz", reference="batch")
    assert raw[0].gene_reference == "batch (40 tumours)"
    assert spearmanr(*against_table(*lung, raw, tmp_path)).statistic >= 0.95


def test_one_sample_in_any_unit_gets_nearly_the_same_risk(lung, data, tmp_path):
    fpkm = pd.read_csv(data / "gene-files" / "luad_TCGA-55-6970.FPKM.txt.gz", sep="\t", header=None, index_col=0)[1]
    length = pd.read_csv(next(data.glob("mirror/NCI-GDC/*/*/*/*.txt")), sep="\t", index_col=0)["aggregate_length"]
    tpm, counts = fpkm / fpkm.sum() * 1e6, (fpkm * length / 20).round().dropna()
    versions = [
        ("TPM or FPKM", fpkm),
        ("TPM or FPKM", tpm),
        ("counts", counts),
        ("counts", counts * 0.731),
        ("log2 of expression", np.log2(tpm + 1)),
        ("log2 of expression", np.log2(tpm + 0.001)),
        ("log10 of expression", np.log10(tpm + 0.01)),
        ("ln of expression", np.log1p(tpm)),
        ("log2 of counts", np.log2(counts + 1)),
    ]
    percentiles = []
    for unit, values in versions:
        values.rename("mine").round(5).to_csv(tmp_path / "sample.csv", index_label="gene")
        (p,) = predict(lung[0], tmp_path / "sample.csv")
        assert p.gene_unit == unit
        percentiles.append(p.percentile)
    assert np.ptp(percentiles) <= 5


def test_a_sample_that_is_no_tumour_is_flagged_on_every_output(lung, data, command, tmp_path):
    lung[0].checkpoint.save(tmp_path / "model")
    done = command(
        "predict",
        tmp_path / "model",
        "--genes",
        data / "gene-files" / "rsem.genes.results.gz",
        "--out",
        tmp_path / "out",
    )
    assert "RNA unit: TPM; reference: LUAD (40 tumours)" in done.stdout and "Protein Kinases" in done.stdout
    written = [(tmp_path / "out" / name).read_text() for name in ("predictions.json", "curves.csv")]
    assert all("far from the reference tumours" in text for text in [done.stdout, *written])
    assert json.loads(written[0])[0]["gene_coverage"]["kinds"]["mutations"] == {"found": 0, "total": 864}


def test_a_glioma_needs_its_type_and_another_platform_is_its_own_reference(glioma, data):
    for name in ("gene-files/gbm_TCGA-06-5856.htseq.counts.gz", "rna-references/gbm_tpm.csv.gz"):
        with pytest.raises(FlowSurvError, match="GBM or LGG"):
            glioma[0].read(genes=data / name)
    cases = glioma[0].read(genes=data / "external" / "freije_glioma.csv.gz", cancer_type="mixed")
    assert len(cases) == 85 and cases[0].genes.reference == "batch (85 tumours)"
    assert all(
        len(r.model_dump_json()) + len(glioma[0].card.rna.types[n]) < 150_000
        for n, r in glioma[0].card.rna.references.items()
    )


def test_without_a_reference_raw_values_are_refused_until_the_user_gives_one(lung, data, tmp_path):
    card = lung[0].card.model_copy(update={"rna": type(lung[0].card.rna)()})
    model, files = flowsurv.Model(replace(lung[0].checkpoint, card=card)), sorted(data.glob("gene-files/luad_*"))
    with pytest.raises(FlowSurvError, match="with a table"):
        model.read(genes=files[0])
    raw = predict(model, files, reference=data / "rna-references" / "luad_tpm.csv.gz")
    assert np.median(np.abs(np.diff(against_table(model, lung[1], raw, tmp_path), axis=0))) <= 10


def test_a_quarter_of_the_genes_widens_the_band_and_too_few_are_refused(lung, tmp_path):
    model, rows = lung[0], lung[1].head(8)
    widths = []
    for step in (1, 4):
        rows.iloc[:, ::step].to_csv(tmp_path / "rows.csv")
        cases = model.read(genes=tmp_path / "rows.csv")
        assert (
            np.isfinite(cases[0].genes.values).sum() == cases[0].genes.coverage.found == rows.iloc[:, ::step].shape[1]
        )
        widths.append(np.mean([np.subtract(p.upper, p.lower) for p in model.predict(cases)]))
    assert widths[1] > widths[0]
    with pytest.raises(FlowSurvError, match="has 2 of this model's 2936"):
        model.read(genes=rows.iloc[:, :2])


def test_a_panel_is_shrunk_by_as_much_as_it_leaves_unexplained(lung):
    model, table = lung[0], lung[1].head(150)
    cases = {step: model.read(genes=table.iloc[:, ::step]) for step in (1, 12)}
    whole, panel = (np.array([p.risk for p in model.predict(cases[step])]) for step in cases)
    explained = cases[12][0].genes.coverage.explained / cases[1][0].genes.coverage.explained
    assert 0.2 < explained < 0.9 and np.corrcoef(whole, panel)[0, 1] ** 2 == pytest.approx(explained, abs=0.15)
    assert panel.std() < whole.std() and np.polyfit(panel, whole, 1)[0] == pytest.approx(1, abs=0.25)


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    """A cohort of counts at very different depths, and its model."""
    folder, rng = (
        write_cohort(tmp_path_factory.mktemp("counted") / "cohort", patients=60, folds=2),
        np.random.default_rng(0),
    )
    shutil.rmtree(folder / "bags")
    scores = pd.read_csv(folder / "genes.csv", index_col=0)
    scores = scores.join(pd.DataFrame(rng.normal(size=(len(scores), 170)), scores.index).add_prefix("MORE"))
    logs = scores / 2 + rng.normal(7, 1.5, 200) + rng.normal(0, 1, (len(scores), 1))
    np.exp(logs).round().to_csv(folder / "genes.csv")
    flowsurv.train(folder, folder.parent / "model", settings=QUICK)
    return folder, flowsurv.load(folder.parent / "model")


def test_a_model_trained_on_counts_carries_its_own_reference(counted, tmp_path):
    folder, model = counted
    (pd.read_csv(folder / "genes.csv", index_col=0).loc[["P031"]].T * 7).to_csv(tmp_path / "deeper.csv")
    (p,) = predict(model, tmp_path / "deeper.csv")
    assert (p.gene_unit, p.gene_reference) == ("counts", "training (50 tumours)")
    assert p.risk == pytest.approx(
        model.heldout.set_index(["case_id", "inputs"]).at[("P031", "genes"), "risk"], abs=1e-3
    )


def test_a_cohorts_sample_with_few_genes_is_left_out_and_changes_no_other(counted):
    table, folder = pd.read_csv(counted[0] / "genes.csv", index_col=0), counted[0]
    table.iloc[0, 4:] = np.nan
    whole, found = load_cohort(folder), load_cohort(folder, genes=table)
    pd.testing.assert_frame_equal(found.genes, whole.genes.drop(index=table.index[0]))
    assert [table.index[0] in note.text for note in found.notes if note.kind == "too-few-genes"] == [True]


def test_a_cache_that_cannot_be_written_costs_only_the_gene_lengths(lung, tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # No folder can be made in it, even by root.
    monkeypatch.setenv("FLOWSURV_CACHE", str(tmp_path / "file" / "cache"))
    scale, notes = lung[0].card.rna.model_copy(update={"lengths": None}), []
    assert with_gene_lengths(scale, lung[0].card.layout.genes, notes) == scale
    assert [note.kind for note in notes] == ["no-gene-lengths"]


def test_a_scored_folds_counts_have_no_say_in_its_model(counted, tmp_path):
    folder = shutil.copytree(counted[0], tmp_path / "cohort")

    def change_fold_0(table):
        scored = table["case_id"].str[1:].astype(int) % 2 == 0
        table.loc[scored, table.columns[1:100]] *= 9
        return table

    rewrite(folder / "genes.csv", change_fold_0)
    flowsurv.train(folder, tmp_path / "model", settings=QUICK)
    before, after = (
        model.checkpoint.folds[0].state_dict() for model in (counted[1], flowsurv.load(tmp_path / "model"))
    )
    assert all(before[name].equal(after[name]) for name in before)
