"""Macenko stain normalisation, tile by tile."""

import numpy as np

HAEMATOXYLIN_EOSIN = np.array([[0.5626, 0.7201, 0.4062], [0.2159, 0.8012, 0.5581]])
"""The customary Macenko target: optical density of each stain in red, green and blue."""
_TARGET_STRENGTH = np.array([1.9705, 1.0308])
_TARGET_WHITE = 240
_STAINED = 0.15
_MIN_STAINED_PIXELS = 100


def optical_density(planes: np.ndarray, white: np.ndarray) -> np.ndarray:
    """Beer-Lambert absorbance, −ln(I / white), of uint8 colour planes [3, pixels]."""
    return np.log(white.astype(np.float32)[:, None] + 1) - np.log(planes + np.float32(1))


def colour_planes(rgb: np.ndarray) -> np.ndarray:
    """[height, width, 3] as contiguous [3, pixels], on which NumPy is several times faster."""
    return np.ascontiguousarray(rgb.transpose(2, 0, 1)).reshape(3, -1)


def normalise(tile: np.ndarray) -> np.ndarray:
    """Repaint a uint8 tile [height, width, 3] with the target's two stains.

    The tile's own stains are the extreme directions (1st and 99th percentile) in the main plane of its optical
    densities. Its brightest values stand for bare glass, which cancels a scanner's white balance as well.
    """
    planes = colour_planes(tile)
    white = np.maximum(_quantile(planes[:, ::5].astype(np.float32), 0.995), 128)
    density = optical_density(planes, white)
    sample = np.ascontiguousarray(density[:, ::5])
    stained = sample.compress(sample.mean(0) > _STAINED, axis=1)
    if stained.shape[1] < _MIN_STAINED_PIXELS:
        return tile
    plane = np.linalg.eigh(np.einsum("in,jn->ij", stained, stained))[1][:, [2, 1]]
    plane *= np.sign(plane[0])  # The first axis points at more stain, the second towards haematoxylin's red absorbance.
    along, across = _mix(plane, stained)
    angles = _quantile(np.arctan2(across, along), np.array([0.99, 0.01]))
    unmix = np.linalg.pinv(np.stack([np.cos(angles), np.sin(angles)], axis=1) @ plane.T, rcond=1e-3)
    strength = np.maximum(_quantile(_mix(unmix, sample), 0.99), 0.05)
    repainted = _mix((unmix * _TARGET_STRENGTH / strength) @ HAEMATOXYLIN_EOSIN, density)
    light = _TARGET_WHITE * np.exp(np.minimum(-repainted, 1)) + 0.5
    return np.stack(list(np.minimum(light, 255).astype(np.uint8)), axis=1).reshape(tile.shape)


def _quantile(values: np.ndarray, level: float | np.ndarray) -> np.ndarray:
    return np.sort(values)[..., np.rint(level * (values.shape[-1] - 1)).astype(int)]


def _mix(matrix: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """matrixᵀ · planes, without BLAS, whose threads would compete with the encoder's."""
    return np.einsum("ij,in->jn", matrix.astype(np.float32), planes)
