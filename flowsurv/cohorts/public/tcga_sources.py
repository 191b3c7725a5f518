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
HALLMARKS = Pinned(
    "broadinstitute/ssGSEA2.0/d2a9c1e7c0ad26f74a1dc5b3d515390d1111eb2e/db/msigdb/h.all.v7.0.symbols.gmt",
    "4803c09aae50bbd96d53fc681bd5545a4c89278993c15145dd7b7c994f893516",
)

TERMS = "Non-commercial academic use only, as its sources require."
CREDITS = [
    "The Cancer Genome Atlas (TCGA) Research Network: all patients, slides and molecular data",
    "Mahmood Lab, PORPOISE (github.com/mahmoodlab/PORPOISE): gene tables, overall survival and further folds",
    "Mahmood Lab, MCAT (github.com/mahmoodlab/MCAT): gene families, and the folds of the five benchmark cohorts",
    "TCGA Pan-Cancer Clinical Data Resource (Liu et al. 2018): age, sex, stage, grade and the other endpoints",
]
HALLMARK_CREDIT = "MSigDB 7.0, Broad Institute (Liberzon et al. 2015, CC BY 4.0): the 50 Hallmark gene sets"
HIPT_CREDIT = "Mahmood Lab, HIPT (github.com/mahmoodlab/HIPT): slide features"
KATHER_CREDIT = "Kather, Zenodo record 2530835 (CC BY 4.0): colorectal tumour tiles"


_TABLE_HASHES = {
    "blca": "d432e00dca23c4c7bc7ad574c69f67dd4e3a4656a2d695ac3420427569e52728",
    "brca": "4bc9de58ef6e8f8f7566fef6512c6c7db62cb827e4117b6f356d679e26e3e5f8",
    "coadread": "12121e5c92bf29bbd264bb3d2ed45fb115d0b87e9dbb57e9bf810c2e245b1d10",
    "gbmlgg": "2d07efeaecddd185c41f2186280f5900f69df381efb40efb59016d61a84eb635",
    "hnsc": "cf273fdb10a5d6027dd73113c80d8f4a77451e0d8245f127278a796037db5391",
    "kirc": "97c0748a8900af7723a199299ecc026e2ae83134400b359b1b2bf776c4d4d31b",
    "kirp": "066ad4897a24aa887d15e3167dd5fd42a98c068c66e6df07066d0f0dbc3d2825",
    "lihc": "2263a062cfa8fda38bfe6abcafe1ab05523cca74a4b1644379d812ab8af47fea",
    "luad": "75da300c70de2c3aa59ecf03bcf3ed66bae2a96731413c4188b24a5314259403",
    "lusc": "fbbdf5e3c9b467084e216ca9cc4a8bedc4c6e6f5493d3c1b7b17ae38418a478d",
    "paad": "2f3be72e20f3376dc7b441571fca5489f053ddf72868c786844693a07cfa2e85",
    "skcm": "99e02653fd3ad70df54a7137975817357d68f1bfacb5c514dba4b40b78e969f2",
    "stad": "c8e5987e2ad24b8b95a065d5f44338bf9176651b53d8a17a98ce7aa9e904220d",
    "ucec": "e5f672279115dcd7bcad0ee560730fcde37aaed683a08660bc845c790e424c44",
}


@dataclass(frozen=True)
class Study:
    """One public cohort. `name` is what follows `tcga-`."""

    name: str
    cancer: str
    hipt_bags: int
    """How many of its slides have a published bag. With none, its slides come from a folder of tiles."""
    folds_from: str = _PORPOISE
    notes: tuple[str, ...] = ()
    """What a reader of its results must know."""
    scales: tuple[str, ...] | None = None
    """The cancer types whose RNA was standardised apart, where that is not just the study's own."""
    own_types: tuple[str, ...] = ()
    """OncoTree codes of tumours that differ so much from the rest that they are given a `type` of their own."""

    @property
    def code(self) -> str:
        return self.name.removesuffix("-hipt")

    @property
    def title(self) -> str:
        return f"{self.cancer} (TCGA-{self.code.upper()}{', HIPT features' * (self.code != self.name)})"

    @property
    def rna_scales(self) -> tuple[str, ...]:
        return (self.code.upper(),) if self.scales is None else self.scales

    @property
    def table(self) -> Pinned:
        return Pinned(f"{_PORPOISE}/datasets_csv_mutsig/tcga_{self.code}_all_clean.csv.zip", _TABLE_HASHES[self.code])

    def split(self, fold: int) -> Pinned:
        return Pinned(f"{self.folds_from}/splits/5foldcv/tcga_{self.code}/splits_{fold}.csv")


def hipt_bag(slide: str) -> Pinned:
    return Pinned(f"{_HIPT}/3-Self-Supervised-Eval/embeddings_slide_lib/vit256mean_tcga_slide_embeddings/{slide}.pt")


_SCALED_APART = (
    "RNA was z-scored apart for GBM and LGG, so the shape of the values tells the two types apart. "
    "That artefact carries much of the pooled C-index with genes: read the scores within each type."
)
_NO_RNA = "The gene profile is mutations and copy number only: this cohort has no RNA."
_NEUROENDOCRINE = (
    "Eight of the tumours are neuroendocrine (type PANET), and those patients do far better. Telling them from the "
    "carcinomas is easy and raises the pooled C-index: read the scores within the type PAAD, which leaves them out."
)
_METASTASES = (
    "Most samples are metastases (barcode -06), taken long after the diagnosis from which time is counted. Those "
    "patients had to live until then, so the curves are too hopeful for a newly diagnosed melanoma."
)
_STUDIES = (
    Study("blca", "Bladder cancer", 434, _MCAT),
    Study("brca", "Breast cancer", 937, _MCAT),
    Study("gbmlgg", "Glioma", 907, _MCAT, (_SCALED_APART,), scales=("GBM", "LGG")),
    Study("luad", "Lung adenocarcinoma", 492, _MCAT),
    Study("ucec", "Endometrial cancer", 533, _MCAT, (_NO_RNA,), scales=()),
    Study("coadread", "Colorectal cancer", 0),
    Study("coadread-hipt", "Colorectal cancer", 321),
    Study("hnsc", "Head and neck squamous cell carcinoma", 418),
    Study("kirc", "Kidney clear cell carcinoma", 339),
    Study("kirp", "Kidney papillary cell carcinoma", 279),
    Study("lihc", "Liver cancer", 344),
    Study("lusc", "Lung squamous cell carcinoma", 466),
    Study("paad", "Pancreatic cancer", 176, notes=(_NEUROENDOCRINE,), own_types=("PANET",)),
    Study("skcm", "Skin melanoma", 265, notes=(_METASTASES,)),
    Study("stad", "Stomach cancer", 336),
)
STUDIES = {f"tcga-{study.name}": study for study in _STUDIES}
