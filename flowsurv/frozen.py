"""Arrays that cannot change, so that what is computed from them may be remembered."""

from collections.abc import Iterator

import numpy as np


def _views(array: object) -> Iterator[np.ndarray]:
    while isinstance(array, np.ndarray):
        yield array
        array = array.base


def freeze(array: np.ndarray) -> np.ndarray:
    """Only for an array that nobody else holds: whatever it is a view of is frozen too."""
    for view in _views(array):
        view.setflags(write=False)
    return array


def is_frozen(array: np.ndarray) -> bool:
    return not any(view.flags.writeable for view in _views(array))
