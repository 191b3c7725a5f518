"""Gene files as users have them: formats, names and kinds."""

import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import flowsurv
from flowsurv import FlowSurvError
from flowsurv.genes.hgnc import GeneNames
from flowsurv.genes.read import any_gene, read_profiles
from flowsurv.prediction.gene_input import read_genes

CLEAN = pd.DataFrame(
    {"s1": [1.5, -0.25, 0.75], "s2": [-2.5, 0.5, 12.25]}, pd.Index(["TP53", "EGFR", "NKX2-1"], name="gene")
)
ROWS, COLUMNS = CLEAN.to_csv(), CLEAN.T.to_csv(index_label="case_id")
FIND = GeneNames(list(CLEAN.index)).find


def read(path, content=None):
    if content is not None:
        path.write_bytes(content.encode())
    (part,) = read_profiles(path, FIND)
    return part


def is_clean(part):
    return part.values.T.to_dict() == CLEAN.to_dict()


@given(
    layout=st.sampled_from([ROWS, COLUMNS]),
    marks=st.sampled_from([",.", "\t.", ";.", ";,", "\t,"]),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    opening=st.sampled_from(["", "\ufeff", "# made in May\n", "Lung study\n\n", "\ufeffExport, final\n"]),
    case=st.sampled_from([str, str.lower]),
)
def test_how_a_table_was_saved_changes_nothing(tmp_path_factory, layout, marks, ending, opening, case):
    content = opening + case(layout).translate(str.maketrans(",.", marks)).replace("\n", ending)
    assert is_clean(read(tmp_path_factory.mktemp("saved") / "genes.txt", content))


@pytest.mark.parametrize(
    "content",
    [
        ROWS + "__no_feature,9,9\nN_unmapped,9,9\n# the end\n,,\n",
        ROWS + "TP53,1.5,-2.5\nEGFR,0,0\nP53,7,7\n",
        ROWS.replace("TP53", "ENSG00000141510.17").replace("EGFR", "EGFR|1956").replace("NKX2-1", "NKX2.1"),
        ROWS.replace("TP53", "7157").replace("EGFR", "ERBB").replace("NKX2-1", "TITF1"),
        ROWS.replace("gene,", ""),
        CLEAN.reset_index()[["s2", "gene", "s1"]].to_csv(index=False),
        COLUMNS + "Total,-1,.25,13\n",
        "Hugo_Symbol\tEntrez_Gene_Id\ts1\ts2\n\t7157\t1.5\t-2.5\nEGFR\t1956\t-.25\t.5\nNKX2-1\t\t.75\t12.25\n",
        "#1.2\n3\t2\nName\tDescription\ts1\ts2\np1\tTP53\t1.5\t-2.5\np2\tEGFR\t-.25\t.5\np3\tNKX2-1\t.75\t12.25\n",
        ",case_id,age,censorship,TP53_rnaseq,EGFR_rnaseq,NKX2-1_rnaseq\n"
        "0,s1,50,1,1.5,-.25,.75\n1,s1,50,1,1.5,-.25,.75\n2,s2,60,0,-2.5,.5,12.25\n",
    ],
    ids=["counters", "repeats", "ids", "former", "R", "order", "total", "cBioPortal", "GCT", "PORPOISE"],
)
def test_a_tools_layout_gives_the_clean_result(tmp_path, content):
    assert is_clean(read(tmp_path / "genes.txt", content))


@pytest.mark.parametrize("suffix", ["csv.gz", "csv.bz2", "csv.xz", "csv.zip", "xlsx", "parquet"])
@pytest.mark.parametrize("table", [CLEAN, CLEAN.T], ids=["rows", "columns"])
def test_containers(tmp_path, suffix, table):
    path = tmp_path / f"genes.{suffix}"
    {"xlsx": table.to_excel, "parquet": table.to_parquet}.get(suffix, table.to_csv)(path)
    assert is_clean(read(path))
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(FlowSurvError, match="cut off"):
        read(path)


def test_salmons_tpm_is_read_and_named_after_its_folder(tmp_path):
    (tmp_path / "lung7").mkdir()
    part = read(
        tmp_path / "lung7" / "quant.genes.sf", "Name\tLength\tEffectiveLength\tTPM\tNumReads\nTP53\t9\t8\t41.5\t700\n"
    )
    assert (part.values.to_dict(), part.measure) == ({"TP53": {"lung7": 41.5}}, "TPM")


def test_a_spreadsheets_dates_are_matched_where_they_mean_one_gene():
    find = GeneNames(["MARCHF1", "MARC1", "MARCH6", "SEPTIN9", "DELEC1"]).find
    found = [find(name) for name in ("6-Mar", "Sep-09", "2024-09-09 00:00:00", "1-Dec", "1-Mar")]
    assert [match and match[0] for match in found] == ["MARCH6", "SEPTIN9", "SEPTIN9", "DELEC1", None]


def test_a_gene_with_two_different_rows_is_unknown_and_named(tmp_path):
    part = read(tmp_path / "genes.csv", ROWS + "TP53,3,4\n")
    assert part.values["TP53"].isna().all() and "TP53" in part.notes[0].text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ROWS.replace("0.75", "0.7x"), "0.7x"),
        (ROWS.replace("0.75", "0,75"), "has 4"),
        (ROWS.partition("\n")[2], "no header"),
        (COLUMNS + "s1,0,0,0\n", "more than once"),
        ("gene;s1\nTP53;1,234\nEGFR;2,345\n", "decimals or thousands"),
        ("gene,s1\nTP53,1\nEGFR,0\n", "mutations or copy number"),
        ("", "neither a table"),
        ("gene,P01,P02,P03\n", "neither a table"),
        ("gene,sample_id,value\nTP53,s1,#DIV/0!\nEGFR,s1,2.5\nTP53,s2,1.5\nEGFR,s2,3.5\n", "#DIV/0!"),
        (COLUMNS.partition("\n")[0], "neither a table"),
        ("Hugo_Symbol,Tumor_Sample_Barcode\n,a\n0,b\n", "gene column"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, content, cause):
    with pytest.raises(FlowSurvError, match=cause):
        read(tmp_path / "genes.csv", content)


def test_an_archive_of_several_files_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("a.csv", ROWS)
        archive.writestr("b.csv", ROWS)
    with pytest.raises(FlowSurvError, match="2 files"):
        read(tmp_path / "all.zip")


@pytest.mark.parametrize(
    ("name", "column", "options"),
    [
        ("gdc.rna_seq.augmented_star_gene_counts.tsv.gz", "tpm_unstranded", {"index_col": "gene_name", "skiprows": 1}),
        ("rsem.genes.results.gz", "TPM", {"index_col": "gene_id"}),
        ("cbioportal_data_expression_median.txt", "TCGA-A1-A0SD-01", {"index_col": "Hugo_Symbol"}),
    ],
)
def test_real_files_give_what_pandas_reads(data, name, column, options):
    expected = pd.read_csv(data / "gene-files" / name, sep="\t", **options).loc[["MMP2", "ERCC5"], column]
    (part,) = read_profiles(data / "gene-files" / name, GeneNames(["MMP2", "ERCC5"]).find)
    assert part.values.iloc[0].to_dict() == expected.to_dict()


@pytest.fixture(scope="module")
def ucec():
    return flowsurv.load("tcga-ucec").checkpoint


def features(model, genes):
    return pd.Series(genes.values, model.card.layout.genes)


def test_a_maf_and_gistic_calls_give_the_table_row(ucec, data, tmp_path):
    table = pd.read_csv(next(data.glob("mirror/*/PORPOISE/*/*/tcga_ucec*")), index_col="case_id")
    table = table[~table.index.duplicated()].rename(columns=str.upper)[list(map(str.upper, ucec.card.layout.genes))]
    table = table[(table["RAS_MUT"] == table["KRAS_MUT"])].head(12)
    mutated = table.filter(like="_MUT").drop(columns="RAS_MUT").stack()
    lines = [
        f"{gene[:-4]}\t{'Missense_Mutation' if flag else 'Silent'}\t{who}-01A-11D"
        for (who, gene), flag in mutated.items()
    ]
    header = "#version 2.4\nHugo_Symbol\tVariant_Classification\tTumor_Sample_Barcode\n"
    (tmp_path / "all.maf.gz").write_bytes(gzip.compress((header + "\n".join(lines)).encode()))
    calls = table.filter(like="_CNV").rename(index=lambda who: f"{who}-01", columns=lambda gene: gene[:-4])
    calls.T.to_csv(tmp_path / "data_cna.txt", sep="\t", index_label="Hugo_Symbol")
    samples = read_genes(ucec, [tmp_path / "all.maf.gz", tmp_path / "data_cna.txt"])
    np.testing.assert_array_equal([genes.values for genes in samples], table)
    assert table["RAS_MUT"].any()


def test_a_list_of_genes_leaves_copy_number_unknown(ucec, tmp_path):
    (tmp_path / "mutated.txt").write_text("gene\npten\nNRAS\nADGRV1\n")
    values = features(ucec, *read_genes(ucec, tmp_path / "mutated.txt"))
    assert set(values.index[values == 1]) - {"NRAS_mut"} == {"PTEN_mut", "RAS_mut", "GPR98_mut"}
    assert list(values.index[values.isna()]) == list(values.filter(like="_cnv").index)


def test_copies_become_calls_around_the_genomes_ploidy(ucec, tmp_path):
    copies = pd.Series(4, [name[:-4] for name in ucec.card.layout.genes if name.endswith("_mut")])
    copies = pd.Series({"MYC": 8, "PVT1": 5, "MECOM": 4, "MYNN": 2, "EGFEM1P": 0}).combine_first(copies)
    copies.rename("copy_number").to_csv(tmp_path / "sample.tsv", sep="\t", index_label="gene_name")
    values = features(ucec, *read_genes(ucec, tmp_path / "sample.tsv")).dropna()
    assert values.to_dict() == {"MYC_cnv": 2, "PVT1_cnv": 1, "MECOM_cnv": 0, "MYNN_cnv": -1, "EGFEM1P_cnv": -2}


def test_counts_are_not_taken_for_copies_nor_a_bare_gene_column_for_mutations(tmp_path):
    lung = flowsurv.load("tcga-luad")
    symbols = sorted({name.rpartition("_")[0] for name in lung.card.layout.genes})
    pd.Series(np.arange(len(symbols)), symbols, name="P1").to_csv(tmp_path / "counts.csv", index_label="gene")
    with pytest.raises(FlowSurvError, match="cannot be copy number"):
        lung.read(copy_number=tmp_path / "counts.csv")
    (tmp_path / "list.txt").write_text("\n".join(symbols[:300]))
    with pytest.raises(FlowSurvError, match="300 genes but no values"):
        lung.read(genes=tmp_path / "list.txt")
    assert "mutated genes" in str(lung.read(mutations=tmp_path / "list.txt")[0].genes.notes)


@pytest.mark.parametrize("transpose", [False, True])
def test_a_table_from_rs_write_table(small_model, small_cohort, tmp_path, transpose):
    model, table = flowsurv.load(small_model), pd.read_csv(small_cohort / "genes.csv", index_col=0)
    (table.T if transpose else table).to_csv(tmp_path / "r.txt", sep=" ", quoting=2, index_label=False)
    clean, spaced = (model.read(genes=path) for path in (small_cohort / "genes.csv", tmp_path / "r.txt"))
    assert {c.case_id: c.genes.values.tolist() for c in spaced} == {c.case_id: c.genes.values.tolist() for c in clean}


def test_files_that_do_not_fit_are_refused(ucec, tmp_path):
    (tmp_path / "data_log2_cna.txt").write_text("gene\ts1\nMYC\t0.41\nPVT1\t-0.2\n")
    (tmp_path / "rna.csv").write_text("gene,s1\nMYC,41.5\nPVT1,2.5\n")
    for names, cause in (
        (["data_log2_cna.txt"], "continuous"),
        (["rna.csv"], "takes only"),
    ):
        with pytest.raises(FlowSurvError, match=cause):
            read_genes(ucec, [tmp_path / name for name in names])


def test_a_kind_may_follow_its_gene_after_a_space(tmp_path):
    (tmp_path / "genes.csv").write_text("Case ID,TP53 Rnaseq,TP53 Mut,KRAS CNV\nA,0.5,1,-1\nB,-0.2,0,2\n")
    for find in (any_gene, GeneNames(["TP53", "KRAS"]).find):
        found = {part.kind: part.values.loc["A"].to_dict() for part in read_profiles(tmp_path / "genes.csv", find)}
        assert found == {"rnaseq": {"TP53": 0.5}, "mut": {"TP53": 1}, "cnv": {"KRAS": -1}}


def test_a_maf_without_variants_is_not_taken_for_a_list_of_genes(tmp_path):
    (tmp_path / "empty.maf").write_text("Hugo_Symbol\tVariant_Classification\tTumor_Sample_Barcode\n")
    with pytest.raises(FlowSurvError, match="a row for each variant"):
        read_profiles(tmp_path / "empty.maf", kind="mut")
