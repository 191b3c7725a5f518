"""Pictures for a browser, and the colour scale of signed values."""

import io

import numpy as np
from PIL import Image


def encoded(image: Image.Image, kind: str) -> bytes:
    """As `jpeg` or `png`."""
    file = io.BytesIO()
    image.save(file, kind, quality=88, compress_level=1)
    return file.getvalue()


def signed_shares(values: np.ndarray) -> np.ndarray:
    """Zero at one half, and the 98th percentile of the sizes at either end."""
    return 0.5 + 0.5 * values / (np.quantile(np.abs(values), 0.98) or 1)
