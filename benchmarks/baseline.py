"""RootSIFT + VLAD, the field's standard method on a CPU. It trains no network."""

from pathlib import Path

import cv2
import numpy as np
from sklearn.cluster import MiniBatchKMeans

CENTRES = 100
CODEBOOK_DESCRIPTORS = 150_000


def root_sift(path: Path) -> np.ndarray:
    """Upright descriptors on the binarised page, one keypoint a pixel."""
    _, page = cv2.threshold(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), 0, 255, cv2.THRESH_OTSU)
    sift = cv2.SIFT_create(contrastThreshold=0.01, edgeThreshold=40, enable_precise_upscale=True)
    keypoints = list({(round(point.pt[0]), round(point.pt[1])): point for point in sift.detect(page, None)}.values())
    for point in keypoints:
        point.angle = 0
    descriptors = sift.compute(page, keypoints)[1]
    return np.sqrt(descriptors / (descriptors.sum(axis=1, keepdims=True) + 1e-9))


def fit_codebook(pages: list[np.ndarray]) -> np.ndarray:
    rng = np.random.default_rng(0)
    sample = np.concatenate([rng.permutation(page)[: CODEBOOK_DESCRIPTORS // len(pages)] for page in pages])
    return MiniBatchKMeans(CENTRES, batch_size=4096, n_init=1, random_state=0).fit(sample).cluster_centers_


def vlad(descriptors: np.ndarray, centres: np.ndarray) -> np.ndarray:
    nearest = (descriptors @ centres.T - 0.5 * np.square(centres).sum(axis=1)).argmax(axis=1)
    members = np.eye(len(centres), dtype=np.float32)[nearest]
    residuals = (members.T @ descriptors - members.sum(axis=0)[:, None] * centres).ravel()
    rooted = np.sign(residuals) * np.sqrt(np.abs(residuals))
    return rooted / np.linalg.norm(rooted)


def ridge_scores(gallery: np.ndarray, queries: np.ndarray, penalty: float = 0.1) -> np.ndarray:
    """One-hot rows of the gallery, regressed on its descriptors in the dual."""
    return np.linalg.solve(gallery @ gallery.T + penalty * np.eye(len(gallery)), gallery @ queries.T).T
