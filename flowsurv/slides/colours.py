"""Values as colours."""

from collections.abc import Sequence

import numpy as np
from PIL import ImageColor


def tint(shares: np.ndarray, colours: Sequence[str]) -> np.ndarray:
    """Values from 0 to 1 as RGB along a colour scale."""
    stops = np.array([ImageColor.getrgb(colour) for colour in colours])
    channels = [np.interp(shares, np.linspace(0, 1, len(stops)), channel) for channel in stops.T]
    return np.stack(channels, -1).round().astype(np.uint8)
