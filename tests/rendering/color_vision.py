"""Perceptual color distance under normal vision and each kind of dichromacy."""

import numpy as np

# On linear RGB: normal, protanopia, deuteranopia and tritanopia (Machado, Oliveira and Fernandes, 2009).
VISION_MATRICES = np.array([
    np.eye(3),
    [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
])  # fmt: skip
RGB_TO_XYZ = np.array([[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]])  # relative to white


def compute_min_color_distance(colors):
    """Return the smallest CIELAB distance between any two of `colors`, under any of `VISION_MATRICES`."""
    linear = (np.asarray(colors) / 255) ** 2.2
    x, y, z = np.cbrt((linear @ VISION_MATRICES.mT).clip(0, 1) @ RGB_TO_XYZ.T).T
    lab = np.stack([116 * y, 500 * (x - y), 200 * (y - z)], axis=-1)
    rows, columns = np.triu_indices(len(colors), 1)
    return np.linalg.norm(lab[rows] - lab[columns], axis=-1).min()
