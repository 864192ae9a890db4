"""Many local features to one vector, and the metric in which such vectors are compared."""

from dataclasses import dataclass, field

import numpy as np

DIMENSIONS = 48
CENTRES = 64
SHARPNESS = 20.0
"""How strongly a feature prefers its nearest centre. A little sharing steadies the vectors of a few words."""
EVENNESS = 0.5
NUISANCES = 400
CHANGES = 300
"""So many more nuisances, where the metric is also shown how pages change."""
STYLES = 100
ODDITIES = 16


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., None] + 1e-12)


@dataclass(frozen=True)
class Codebook:
    """VLAD: for each centre, how the features near it differ from the usual ones there."""

    mean: np.ndarray
    projection: np.ndarray
    centres: np.ndarray
    usual: np.ndarray
    evenness: np.ndarray = field(default_factory=lambda: np.array(0, np.float32))
    """From 0, as in format 1, to 1, where all centres count alike. It keeps one striking habit from deciding."""

    @classmethod
    def fit(cls, features: np.ndarray) -> Codebook:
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
        usual = shares.T @ points / (shares.sum(axis=0)[:, None] + 1e-6)
        return cls(mean, projection, centres, usual, np.array(EVENNESS, np.float32))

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
        residuals, weights = self._weighed(points, shares)
        return unit((residuals * weights).ravel())

    def credit(self, features: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """What each feature adds to the product of the pooled vector with `direction`, up to one factor."""
        points, shares = self.assign(features)
        pulls = direction.reshape(self.usual.shape) * self._weighed(points, shares)[1]
        return (shares * (points @ pulls.T - (self.usual * pulls).sum(axis=1))).sum(axis=1)

    def _weighed(self, points: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        counts = shares.sum(axis=0)[:, None]
        residuals, weights = shares.T @ points - counts * self.usual, 1 / np.sqrt(counts + 1)
        return residuals, weights / (weights * np.linalg.norm(residuals, axis=1, keepdims=True) + 1e-6) ** self.evenness


@dataclass(frozen=True)
class Metric:
    """Shrinks the directions that say least about who wrote a passage.

    First those in which one writer's samples differ: within-class covariance normalisation. Passages of a page
    differ mostly in what they say, so `changes` adds how a page's vector moves with another pen, size or slant.
    Then those along which many writers differ alike, or two people would match for sharing just those. A pen or
    size that few of these writers have would escape that, so its directions are found from `odd` passages, made
    for the purpose, and removed.

    None of it depends on who is in the gallery, so writers come and go freely.
    """

    mean: np.ndarray
    nuisances: np.ndarray
    nuisance_gains: np.ndarray
    styles: np.ndarray
    style_gains: np.ndarray

    @classmethod
    def fit(
        cls, passages: np.ndarray, writers: np.ndarray, odd: np.ndarray, changes: np.ndarray, *, centre: bool
    ) -> Metric:
        mean = passages.mean(axis=0) * centre
        names, labels = np.unique(writers, return_inverse=True)
        hands = np.stack([passages[labels == label].mean(axis=0) for label in range(len(names))])
        within = passages - hands[labels]
        changes = changes * (np.linalg.norm(within) / (np.linalg.norm(changes) + 1e-12))
        count = min(NUISANCES, (len(passages) - len(hands)) // 3) + min(CHANGES, len(changes) // 2)
        nuisances = _strongest(np.concatenate([within, changes]), count)
        # Fitted on a few writers, many styles would only push those apart, and calibration would underrate strangers.
        count = min(STYLES, max(len(hands) // 4, (len(hands) - 20) * 2 // 3))
        hands = unit(_shrink(hands - mean, *nuisances))
        styles = _strongest(hands, count)
        # With more than a tenth, the directions would be those of single writers.
        if removed := min(ODDITIES, len(hands) // 10):
            oddities, _ = _strongest(cls(mean, *nuisances, *styles)(odd), removed)
            gains = np.full(len(oddities), -1, np.float32)
            directions, rest = _strongest(_shrink(hands, oddities, gains), count)
            styles = np.concatenate([oddities, directions]), np.concatenate([gains, rest])
        return cls(mean, *nuisances, *styles)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return unit(
            _shrink(_shrink(vectors - self.mean, self.nuisances, self.nuisance_gains), self.styles, self.style_gains)
        )

    def pull_back(self, direction: np.ndarray) -> np.ndarray:
        """A direction among finished vectors, as one among pooled vectors."""
        return _shrink(_shrink(direction, self.styles, self.style_gains), self.nuisances, self.nuisance_gains)


def _strongest(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The directions in which rows spread most, and the gains that bring each down to the last of them."""
    from sklearn.utils.extmath import randomized_svd

    count = max(1, min(count, rows.shape[1] // 2))
    _, spreads, directions = randomized_svd(rows, count, n_iter=1, n_oversamples=20, random_state=0)
    # Rounded as they will be stored, so that a reloaded model gives the same answers.
    return directions.astype(np.float16).astype(np.float32), (spreads[-1] + 1e-9) / (spreads + 1e-9) - 1


def _shrink(vectors: np.ndarray, directions: np.ndarray, gains: np.ndarray) -> np.ndarray:
    return vectors + (vectors @ directions.T * gains) @ directions
