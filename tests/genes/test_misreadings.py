"""Gene files that could be misread without a word: each gives the clean file's result, or its cause."""

import io
import tarfile

import numpy as np
import pandas as pd
import pytest
import torch

import flowsurv
from flowsurv import FlowSurvError
from flowsurv.genes.effects import changes_protein
from flowsurv.genes.groups import read_gene_sets
from flowsurv.genes.read import read_files, read_profiles
from flowsurv.genes.units import Unit, unit_of
from flowsurv.prediction.gene_input import read_genes


@pytest.fixture(scope="module")
def model():
    return flowsurv.load("tcga-luad").checkpoint


@pytest.fixture(scope="module")
def logs(model):
    """[genes, samples] like log2 TPM, in the shipped lung model's genes."""
    symbols = [name.removesuffix("_rnaseq") for name in model.card.layout.genes if name.endswith("_rnaseq")]
    levels = np.log2(30 * np.exp(model.card.rna.references["LUAD"].typical[:400]))[:, None]
    values = np.maximum(levels + np.random.default_rng(0).normal(0, 0.6, (400, 3)), 0).round(2)
    return pd.DataFrame(values, pd.Index(symbols[:400], name="gene"), ["S1", "S2", "S3"]).dropna()


@pytest.fixture
def read(model, tmp_path):
    def by_sample(table, option="path", name="genes.csv", **options):
        (tmp_path / name).write_text(table if isinstance(table, str) else table.to_csv())
        samples = read_genes(model, **{option: tmp_path / name}, **options)
        return pd.DataFrame({genes.sample: genes.values for genes in samples}, model.card.layout.genes)

    return by_sample


def long(table, sample="Sample_Id", value="Value"):
    return table.rename_axis(columns=sample).stack().rename(value).reset_index()


def positions(table):
    return np.random.default_rng(1).integers(10**6, 10**8, len(table))


LAYOUTS = {
    "row numbers": lambda t: t.reset_index(),
    "filtered row numbers": lambda t: t.reset_index().set_axis(range(3, 3 + 7 * len(t), 7)).rename_axis("X"),
    "probe numbers": lambda t: t.reset_index().set_axis(range(200, 200 + 3 * len(t), 3)).rename_axis("ID"),
    "positions": lambda t: t.assign(start_position=positions(t)),
    "positions under any name": lambda t: t.assign(where=positions(t)),
    "long": lambda t: long(t).set_index("gene"),
    "long, sample first": lambda t: long(t, "patient", "level").set_index("patient"),
    "long, under other names": lambda t: long(t, "biopsy", "level").set_index("gene"),
    "a size among the genes": lambda t: t.T.assign(tumor_size=[47, 68, 23]).rename_axis("patient_id"),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=list(LAYOUTS))
def test_what_is_neither_gene_nor_sample_changes_nothing(read, logs, layout):
    pd.testing.assert_frame_equal(read(layout(logs)), read(logs))


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (lambda n: range(1, n + 1), "no gene names"),
        (lambda n: range(7_892_501, 7_892_501 + 9 * n, 9), "no gene names"),
        (lambda n: [f"ENST{i:011}.1" for i in range(n)], "transcripts"),
        (lambda n: [f"{200_000 + i}_s_at" for i in range(n)], "probes"),
        (lambda n: [f"ENSMUSG{i:011}" for i in range(n)], "mouse"),
    ],
)
def test_names_that_are_not_human_genes_are_refused_as_what_they_are(read, logs, names, cause):
    with pytest.raises(FlowSurvError, match=cause):
        read(logs.set_axis(names(len(logs))).rename_axis("ID"))


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("is_sample", [None, lambda name: name.startswith("S")], ids=["alone", "in a cohort"])
def test_a_table_without_gene_names_is_refused(logs, tmp_path, whole, is_sample):
    ((2**logs).round().astype(int) if whole else logs).to_csv(tmp_path / "genes.csv", index=False)
    with pytest.raises(FlowSurvError, match="no gene names"):
        read_profiles(tmp_path / "genes.csv", is_sample=is_sample)


def test_a_mouses_genes_are_refused_by_a_human_model_only(read, logs, tmp_path):
    for table in (logs.rename(index=str.capitalize), logs.rename(index=str.capitalize).T):
        with pytest.raises(FlowSurvError, match="mouse"):
            read(table)
    pd.testing.assert_frame_equal(read(logs.rename(index=str.lower)), read(logs))
    clinical = pd.DataFrame({"case_id": logs.columns, "os_months": [1, 2, 3], "event": [1, 0, 1]})
    made = flowsurv.make_cohort(clinical, tmp_path / "mice", genes=logs.rename(index=str.capitalize))
    assert made.description.species == "mouse"


def test_one_stray_cell_does_not_decide_the_unit(read, logs):
    stray = logs.copy()
    stray.iloc[5, 0] = 4700
    for stated in (None, Unit.parse("log2")):
        assert unit_of(stray.T.to_numpy(), "it", stated) == Unit("", "log2")
    assert unit_of(2 ** logs.T.to_numpy(), "it") == Unit()
    found, clean = read(stray), read(logs)
    assert found["S2"].equals(clean["S2"]) and found["S1"].count() == clean["S1"].count() - 1


def test_one_bad_sample_or_file_costs_only_itself(model, logs, tmp_path):
    table = logs.assign(few=logs["S1"].head(3), linear=2 ** logs["S1"] * 9)
    assert [bool(genes.refusal) for genes in read_genes(model, table)] == [False] * 3 + [True] * 2
    for name, sample in logs.items():
        sample.to_csv(tmp_path / f"{name}.csv")
    (tmp_path / "S4.csv.gz").write_bytes(b"\x1f\x8b cut off")
    assert {g.sample: bool(g.refusal) for g in read_genes(model, tmp_path)} == {"S1": 0, "S2": 0, "S3": 0, "S4": 1}


def test_a_cart_is_read_as_it_downloads(model, read, logs, tmp_path):
    with tarfile.open(tmp_path / "gdc_download.tar.gz", "w:gz") as archive:
        files = {f"../0a{name}/{name}.tsv": logs[name].to_csv(sep="\t") for name in logs} | {"MANIFEST.txt": "id\n"}
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    samples = read_genes(model, tmp_path / "gdc_download.tar.gz")
    np.testing.assert_array_equal([genes.values for genes in samples], read(logs).T)
    (tmp_path / "cut.tar.gz").write_bytes((tmp_path / "gdc_download.tar.gz").read_bytes()[:-900])
    with pytest.raises(FlowSurvError, match="cut off"):
        read_genes(model, tmp_path / "cut.tar.gz")


def test_tables_and_arrays_in_memory_read_like_files(model, read, logs):
    expected = read(logs).T.to_numpy()
    for given in (logs, logs.T, logs.T.reset_index(names="case_id"), [logs[name] for name in logs]):
        np.testing.assert_array_equal([genes.values for genes in read_genes(model, given)], expected)
    for given in (expected, torch.tensor(expected)):
        np.testing.assert_array_equal([genes.values for genes in read_genes(model, given)], expected)
    with pytest.raises(FlowSurvError, match="shape"):
        read_genes(model, expected[:, :9])


def test_long_copy_number_and_cbioportals_partial_deletion(tmp_path):
    wide = pd.DataFrame({"S1": [-2, 2, 0], "S2": [0, 0, 1]}, pd.Index(["CDKN2A", "EGFR", "MYC"], name="Hugo_Symbol"))
    for sample in ("Sample_Id", "Tumor_Sample_Barcode"):
        long(wide.replace(-2, -1.5), sample).to_csv(tmp_path / "calls.txt", sep="\t", index=False)
        for files in (read_files(tmp_path / "calls.txt"), read_files(None, None, tmp_path / "calls.txt")):
            (part,) = files[tmp_path / "calls.txt"]
            assert (part.kind, part.values.T.to_dict()) == ("cnv", wide.to_dict())


def test_every_annotators_words_for_an_effect():
    changing = (
        "Missense_Mutation|Nonsense_Mutation|Frame_Shift_Del|In_Frame_Ins|Splice_Site|Translation_Start_Site"
        "|Nonstop_Mutation|missense_variant&splice_region_variant|stop_gained;NMD_transcript_variant|start_lost"
        "|splice_donor_variant,intron_variant|nonsynonymous SNV|stopgain|nonframeshift deletion|splicing"
        "|NON_SYNONYMOUS_CODING|Substitution - Missense|Deletion - In frame|disruptive_inframe_deletion"
    )
    silent = (
        "Silent|3'UTR|5'Flank|IGR|RNA|Splice_Region|synonymous_variant;NMD_transcript_variant|stop_retained_variant"
        "|intron_variant&non_coding_transcript_variant|splice_donor_5th_base_variant|synonymous SNV|ncRNA_splicing"
        "|UTR3|intronic|SYNONYMOUS_CODING|Substitution - coding silent|FIVE_PRIME_UTR|upstream;downstream"
        "|5_prime_UTR_premature_start_codon_gain_variant"
    )
    for terms, expected in ((changing, 1), (silent, 0), ("exonic|SNP|coding_sequence_variant|", np.nan)):
        np.testing.assert_equal(
            {t: changes_protein(t) for t in terms.split("|")}, dict.fromkeys(terms.split("|"), expected)
        )


def test_an_unknown_effect_is_unknown_and_an_empty_row_has_no_mutation(read):
    rows = "Sample_ID,gene,effect\nS1,TP53,missense_variant\nS1,TP53,odd\nS1,KRAS,intron_variant\nS1,EGFR,odd\nS2,,\n"
    found = read(rows + "S3,KRAS,stop_gained\n,Total,\n", "mutations").loc[["TP53_mut", "KRAS_mut", "EGFR_mut"]]
    np.testing.assert_array_equal(found.T, [[1, 0, np.nan], [0, 0, 0], [0, 1, 0]])
    other_ids = "Hugo_Symbol,HGNC_ID,Variant_Classification\nMT-ND1,7157,Missense_Mutation\n"  # Entrez 7157 is TP53.
    assert read(other_ids, "mutations").at["TP53_mut", "genes"] == 0
    annovar = "Gene.refGene,Func.refGene,ExonicFunc.refGene\nTP53,splicing,.\nKRAS,exonic,synonymous SNV\n"
    assert list(read(annovar, "mutations").loc[["TP53_mut", "KRAS_mut"], "genes"]) == [1, 0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Gene,Kind,Ref,Alt,SampleID\nTP53,Silent,G,C,S1\nEGFR,Silent,T,G,S2\n", "'Kind' seems to hold effects"),
        ("Gene,Effect,Who\nTP53,Silent,P1\nEGFR,Missense,P2\n", "'Who' seems to name samples"),
        ("Gene,Effect\nTP53,HIGH\nEGFR,LOW\n", "HIGH, LOW"),
    ],
)
def test_variants_whose_columns_are_not_understood_are_refused(read, content, cause):
    with pytest.raises(FlowSurvError, match=cause):
        read(content, "mutations")


@pytest.mark.parametrize("name", ["signatures.csv", "signatures.tsv", "signatures.xlsx", "sets.gmt", "sets.txt"])
def test_gene_sets_from_a_signature_table_or_a_gmt(tmp_path, name):
    sets, path = (
        {"Kinases, all": ["EGFR", "ABL1", "AKT1"], "Guards": ["TP53"], "Drivers": ["KRAS", "MYC"]},
        tmp_path / name,
    )
    table = pd.DataFrame({label: pd.Series(genes) for label, genes in sets.items()})
    if name.startswith("sets"):
        path.write_text("".join("\t".join([label, "", *genes]) + "\n" for label, genes in sets.items()))
    elif name.endswith("xlsx"):
        table.to_excel(path, index=False)
    else:
        table.to_csv(path, index=False, sep="," if name.endswith("csv") else "\t")
    for source in (path, table, sets):
        assert read_gene_sets(source) == {label: set(genes) for label, genes in sets.items()}
    with pytest.raises(FlowSurvError, match="a column for each set"):
        read_gene_sets(pd.DataFrame({"gene": ["A", "B", "C", "D", "E"], "set": ["one"] * 5}))
