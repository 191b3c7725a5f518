import pytest

from flowsurv.evaluate import evaluate
from tests.support import write_cohort


@pytest.fixture(scope="package")
def strangers(tmp_path_factory):
    """Other patients than those of `small_model`, with the same ids."""
    return write_cohort(tmp_path_factory.mktemp("strangers") / "cohort", seed=5)


@pytest.fixture(scope="package")
def validated(small_model, strangers):
    return evaluate(small_model, strangers)
