"""Which cancer or normal tissue a raw RNA profile is most like."""

import base64
import zlib
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from flowsurv.genes.reference import inflate, relative_logs

NORMAL = "normal "
"""Opens the name of a normal tissue. A cancer is named by its TCGA code."""
CANCERS = {
    "ACC": "adrenocortical carcinoma",
    "BLCA": "bladder cancer",
    "BRCA": "breast cancer",
    "CESC": "cervical cancer",
    "CHOL": "bile duct cancer",
    "COAD": "colon cancer",
    "DLBC": "lymphoma",
    "ESCA": "oesophageal cancer",
    "GBM": "glioblastoma",
    "HNSC": "head and neck cancer",
    "KICH": "kidney chromophobe carcinoma",
    "KIRC": "kidney clear cell carcinoma",
    "KIRP": "kidney papillary cell carcinoma",
    "LAML": "acute myeloid leukaemia",
    "LGG": "lower-grade glioma",
    "LIHC": "liver cancer",
    "LUAD": "lung adenocarcinoma",
    "LUSC": "lung squamous cell carcinoma",
    "MESO": "mesothelioma",
    "OV": "ovarian cancer",
    "PAAD": "pancreatic cancer",
    "PCPG": "phaeochromocytoma",
    "PRAD": "prostate cancer",
    "READ": "rectal cancer",
    "SARC": "sarcoma",
    "SKCM": "skin melanoma",
    "STAD": "stomach cancer",
    "TGCT": "testicular germ cell cancer",
    "THCA": "thyroid cancer",
    "THYM": "thymoma",
    "UCEC": "endometrial cancer",
    "UCS": "uterine carcinosarcoma",
    "UVM": "uveal melanoma",
}
CREDIT = "Human Protein Atlas (proteinatlas.org, CC BY-SA) and GDC: each gene's median in cancers and tissues"
MIN_GENES = 150
_ENOUGH_GENES = 1400
_STEP, _LOWEST, _UNKNOWN = 0.4, -5.0, 255


@dataclass(frozen=True)
class Likeness:
    """One profile against every tissue."""

    correlations: dict[str, float]
    genes: int

    def best(self, tissues: list[str]) -> str:
        return max(tissues, key=self.correlations.__getitem__)

    def lead(self, tissue: str, over: str) -> float:
        """How much more it is like one tissue than another. Fewer genes leave more to chance, so they count less."""
        return (self.correlations[tissue] - self.correlations[over]) * min(self.genes / _ENOUGH_GENES, 1) ** 0.5


class Atlas(BaseModel):
    """The level of a model's RNA genes in each tissue, to within a factor of 1.25."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    tissues: list[str]
    own: list[str]
    """The model's own cancers."""
    levels: str
    """[tissues, genes] steps of log expression, a byte each, deflated and in base 64."""
    credit: str = CREDIT

    @classmethod
    def of(cls, medians: pd.DataFrame, own: list[str]) -> "Atlas":
        """From linear expression [genes, tissues]."""
        steps = np.nan_to_num((relative_logs(medians.to_numpy().T) - _LOWEST) / _STEP, nan=_UNKNOWN).round()
        levels = base64.b64encode(zlib.compress(steps.astype(np.uint8).tobytes(), 9)).decode()
        return cls(tissues=list(medians.columns), own=own, levels=levels)

    @property
    def cancers(self) -> list[str]:
        return [tissue for tissue in self.tissues if not tissue.startswith(NORMAL)]

    @property
    def normals(self) -> list[str]:
        return [tissue for tissue in self.tissues if tissue.startswith(NORMAL)]

    def logs(self) -> np.ndarray:
        steps = np.frombuffer(inflate(self.levels), np.uint8).reshape(len(self.tissues), -1)
        return np.where(steps == _UNKNOWN, np.nan, steps * _STEP + _LOWEST)

    def compare(self, per_base: np.ndarray) -> list[Likeness | None]:
        """For each row of [samples, genes], or None where it has too few genes to tell.

        The correlation is between the sample's and the tissue's differences from the average tissue. Only the order
        of a sample's genes counts, so neither its depth, a log nor a microarray's narrow range matters.
        """
        logs, found = self.logs(), list[Likeness | None]([None] * len(per_base))
        known = np.isfinite(per_base) & np.isfinite(logs).all(0)
        for rows in pd.Series(range(len(known))).groupby([row.tobytes() for row in known]).indices.values():
            if (genes := known[rows[0]]).sum() < MIN_GENES:
                continue
            ladder = np.sort(logs[:, genes], 1).mean(0)
            tissues, samples = (_on_ladder(values[:, genes], ladder) for values in (logs, per_base[rows]))
            average = tissues.mean(0)
            correlations = _unit_rows(samples - average) @ _unit_rows(tissues - average).T
            for row, own in zip(rows, correlations.tolist(), strict=True):
                found[row] = Likeness(dict(zip(self.tissues, own, strict=True)), len(ladder))
        return found


def in_words(tissue: str) -> str:
    return CANCERS.get(tissue, tissue)


def _on_ladder(values: np.ndarray, ladder: np.ndarray) -> np.ndarray:
    """Quantile normalisation: each value becomes the ladder's value of the same rank."""
    return np.interp(pd.DataFrame(values).rank(axis=1).to_numpy() - 1, np.arange(len(ladder)), ladder)


def _unit_rows(values: np.ndarray) -> np.ndarray:
    return values / (np.linalg.norm(values, axis=1, keepdims=True) + 1e-12)
