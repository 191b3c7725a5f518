"""The public files behind the TCGA cohorts, pinned by commit and, where mirrors agree, by hash."""

from dataclasses import dataclass

from flowsurv.files.download import Pinned

_PORPOISE = "mahmoodlab/PORPOISE/3390dc40e15995ba852d7a561faf0e996cf20501"
_MCAT = "mahmoodlab/MCAT/b9cca63be83c67de7f95308d54a58f80b78b0da1"
_HIPT = "mahmoodlab/HIPT/c22f0ecf40fe6bba965e7c79d48808d1cf6a66c8"

FAMILIES = Pinned(
    f"{_MCAT}/datasets_csv_sig/signatures.csv", "6bf0a195a67a04774df3fec808748e06a87176506b17d3cd1e8e9049d2624477"
)
CDR = Pinned(
    "ai4pm/FeatureEngineering/e1e74385bcd1645af2b7d06c4056c1c833d560fa/TCGA-CDR-SupplementalTableS1.xlsx",
    "4c9f5c814c330a5c6fcc89c8f51c4e38cd175c9bd2dcd9251d8d8c3db6b096eb",
)
GENE_LENGTHS = Pinned(
    "NCI-GDC/htseq-tool/7e7db96f89104027a4b57904fc34252a37d3b78a/expression_normalization/gencode.v22.gene.length.txt",
    "3498a7b2ecc81f13c1a7a46cd0aa7473b0e2a30db67090fb9f537d5b8983e3b8",
)

TERMS = "Non-commercial academic use only, as its sources require."
CREDITS = [
    "The Cancer Genome Atlas (TCGA) Research Network: all patients, slides and molecular data",
    "Mahmood Lab, PORPOISE (github.com/mahmoodlab/PORPOISE): gene tables and overall survival",
    "Mahmood Lab, MCAT (github.com/mahmoodlab/MCAT): gene families, and the folds of the five benchmark cohorts",
    "TCGA Pan-Cancer Clinical Data Resource (Liu et al. 2018): clinical facts",
]
HIPT_CREDIT = "Mahmood Lab, HIPT (github.com/mahmoodlab/HIPT): slide features"
KATHER_CREDIT = "Kather, Zenodo record 2530835 (CC BY 4.0): colorectal tumour tiles"


@dataclass(frozen=True)
class Study:
    code: str
    title: str
    table_sha256: str
    hipt_bags: int
    """How many of its slides have a published bag."""
    notes: tuple[str, ...] = ()
    references: tuple[str, ...] | None = None
    """The cancer types that each have a reference of raw RNA, where that is not just the study's own."""

    @property
    def reference_names(self) -> tuple[str, ...]:
        return (self.code.upper(),) if self.references is None else self.references

    @property
    def table(self) -> Pinned:
        return Pinned(f"{_PORPOISE}/datasets_csv_mutsig/tcga_{self.code}_all_clean.csv.zip", self.table_sha256)

    def split(self, fold: int) -> Pinned:
        return Pinned(f"{_MCAT}/splits/5foldcv/tcga_{self.code}/splits_{fold}.csv")


def hipt_bag(slide: str) -> Pinned:
    return Pinned(f"{_HIPT}/3-Self-Supervised-Eval/embeddings_slide_lib/vit256mean_tcga_slide_embeddings/{slide}.pt")


STUDIES = {
    f"tcga-{study.code}": study
    for study in (
        Study(
            "blca",
            "Bladder cancer (TCGA-BLCA)",
            "d432e00dca23c4c7bc7ad574c69f67dd4e3a4656a2d695ac3420427569e52728",
            434,
        ),
        Study(
            "brca", "Breast cancer (TCGA-BRCA)", "4bc9de58ef6e8f8f7566fef6512c6c7db62cb827e4117b6f356d679e26e3e5f8", 937
        ),
        Study(
            "gbmlgg",
            "Glioma (TCGA-GBMLGG)",
            "2d07efeaecddd185c41f2186280f5900f69df381efb40efb59016d61a84eb635",
            907,
            (
                "RNA was z-scored apart for GBM and LGG, so the shape of the values tells the two types apart. "
                "That artefact carries much of the pooled C-index with genes: read the scores within each type.",
            ),
            references=("GBM", "LGG"),
        ),
        Study(
            "luad",
            "Lung adenocarcinoma (TCGA-LUAD)",
            "75da300c70de2c3aa59ecf03bcf3ed66bae2a96731413c4188b24a5314259403",
            492,
        ),
        Study(
            "ucec",
            "Endometrial cancer (TCGA-UCEC)",
            "e5f672279115dcd7bcad0ee560730fcde37aaed683a08660bc845c790e424c44",
            533,
            ("The gene profile is mutations and copy number only: this cohort has no RNA.",),
            references=(),
        ),
        Study(
            "coadread",
            "Colorectal cancer (TCGA-COADREAD)",
            "12121e5c92bf29bbd264bb3d2ed45fb115d0b87e9dbb57e9bf810c2e245b1d10",
            0,
        ),
    )
}
