"""Many local features to one vector, and the metric in which such vectors are compared."""

from dataclasses import dataclass

import numpy as np

DIMENSIONS = 48
CENTRES = 64
SHARPNESS = 20.0
"""How strongly a feature prefers its nearest centre. A little sharing steadies the vectors of a few words."""
NUISANCES = 400


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., None] + 1e-12)


@dataclass(frozen=True)
class Codebook:
    """VLAD: for each centre, how the features near it differ from the usual ones there."""

    mean: np.ndarray
    projection: np.ndarray
    centres: np.ndarray
    usual: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray) -> "Codebook":
        from sklearn.cluster import KMeans

        mean = features.mean(axis=0)
        variances, axes = np.linalg.eigh(np.cov(features - mean, rowvar=False))
        variances, axes = variances[::-1][:DIMENSIONS], axes[:, ::-1][:, :DIMENSIONS]
        # Whitening in part: in full, it would blow up the noise of the weakest directions.
        projection = (axes / (variances + 1e-4 * variances[0] + 1e-12) ** 0.35).astype(np.float32)
        points = unit((features - mean) @ projection)
        count = min(CENTRES, len(points))
        centres = KMeans(count, init="random", n_init=1, max_iter=15, random_state=0).fit(points).cluster_centers_
        _, shares = cls(mean, projection, centres, centres).assign(features)
        return cls(mean, projection, centres, shares.T @ points / (shares.sum(axis=0)[:, None] + 1e-6))

    def assign(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each feature as a point, and the share of it that each centre takes."""
        points = unit(features @ self.projection - self.mean @ self.projection)
        # Points and centres lie within the unit sphere, so the exponent cannot overflow.
        shares = points @ (SHARPNESS * self.centres.T)
        shares -= SHARPNESS / 2 * np.square(self.centres).sum(axis=1)
        np.exp(shares, out=shares)
        shares /= (shares @ np.ones(len(self.centres), np.float32))[:, None]
        return points, shares

    def pool(self, points: np.ndarray, shares: np.ndarray) -> np.ndarray:
        counts = shares.sum(axis=0)[:, None]
        return unit(((shares.T @ points - counts * self.usual) / np.sqrt(counts + 1)).ravel())

    def credit(self, features: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """What each feature adds to the product of the pooled vector with `direction`, up to one factor."""
        points, shares = self.assign(features)
        pulls = direction.reshape(self.usual.shape) / np.sqrt(shares.sum(axis=0)[:, None] + 1)
        return (shares * (points @ pulls.T - (self.usual * pulls).sum(axis=1))).sum(axis=1)


@dataclass(frozen=True)
class Metric:
    """Shrinks the directions in which passages by one writer differ, which is mostly what they say.

    This is within-class covariance normalisation, kept to the strongest directions. It does not depend on
    who is in the gallery, so writers come and go without a new fit.
    """

    mean: np.ndarray
    directions: np.ndarray
    gains: np.ndarray

    @classmethod
    def fit(cls, passages: np.ndarray, writers: np.ndarray, *, centre: bool) -> "Metric":
        from sklearn.utils.extmath import randomized_svd

        mean = passages.mean(axis=0) * centre
        deviations = passages.copy()
        for writer in np.unique(writers):
            deviations[writers == writer] -= passages[writers == writer].mean(axis=0)
        rank = max(1, min(NUISANCES, (len(passages) - len(np.unique(writers))) // 3, passages.shape[1] // 2))
        _, spreads, directions = randomized_svd(deviations, rank, n_iter=1, n_oversamples=20, random_state=0)
        # Rounded as it will be stored, so that a reloaded model gives the same answers.
        directions = directions.astype(np.float16).astype(np.float32)
        return cls(mean, directions, (spreads[-1] + 1e-9) / (spreads + 1e-9) - 1)

    def shrink(self, vectors: np.ndarray) -> np.ndarray:
        return vectors + (vectors @ self.directions.T * self.gains) @ self.directions

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return unit(self.shrink(vectors - self.mean))
