import pandas as pd
import pytest


@pytest.fixture(scope="session")
def cdr(data):
    """The first patients of TCGA-CDR."""
    return pd.read_excel(next(data.glob("mirror/ai4pm/*/*/*.xlsx")), index_col="bcr_patient_barcode", nrows=600)
