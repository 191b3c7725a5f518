"""The words that messages share."""

import numpy as np

from flowsurv.errors import counted


def test_a_noun_agrees_with_the_number_as_it_is_shown():
    shown = [counted(number, "month") for number in (0, 0.6, np.int64(1), 1.4, np.float32(1.6), 1200)]
    assert shown == ["0 months", "1 month", "1 month", "1 month", "2 months", "1,200 months"]
    assert [counted(number, "patient is", "patients are") for number in (1, 2)] == ["1 patient is", "2 patients are"]
