"""Many local features to one vector, and the metric in which such vectors are compared."""

from dataclasses import dataclass, field

import numpy as np

SHARPNESS = 20.0
"""How strongly a feature prefers its nearest centre. A little sharing steadies the vectors of a few words.

Stored codebooks were fitted with it, so a change needs a new model format.
"""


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
    """Intra-normalisation: from 0, as in format 1, to 1, where all centres count alike."""

    def assign(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each feature as a point, and the share of it that each centre takes."""
        points = features @ self.projection
        points -= self.mean @ self.projection
        points *= (1 / (np.sqrt(np.einsum("ij,ij->i", points, points)) + 1e-12))[:, None]
        # Points and centres lie within the unit sphere, so the exponent cannot overflow.
        shares = points @ (SHARPNESS * self.centres.T)
        shares -= SHARPNESS / 2 * np.square(self.centres).sum(axis=1)
        np.exp(shares, out=shares)
        shares *= (1 / (shares @ np.ones(len(self.centres), np.float32)))[:, None]
        return points, shares

    def sums(self, points: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Each centre's residuals, and last its count. Those of a page's parts add up to the page's."""
        counts = (np.ones(len(shares), np.float32) @ shares)[:, None]
        return np.hstack([shares.T @ points - counts * self.usual, counts])

    def vectors(self, sums: np.ndarray) -> np.ndarray:
        return unit((sums[..., :-1] * self._weights(sums)).reshape(*sums.shape[:-2], -1))

    def credit(self, features: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """What each feature adds to the product of the pooled vector with `direction`, up to one factor."""
        points, shares = self.assign(features)
        pulls = direction.reshape(self.usual.shape) * self._weights(self.sums(points, shares))
        return (shares * (points @ pulls.T - (self.usual * pulls).sum(axis=1))).sum(axis=1)

    def _weights(self, sums: np.ndarray) -> np.ndarray:
        weights = 1 / np.sqrt(sums[..., -1:] + 1)
        return weights / (weights * np.linalg.norm(sums[..., :-1], axis=-1, keepdims=True) + 1e-6) ** self.evenness


@dataclass(frozen=True)
class Metric:
    """Shrinks the directions that say least about who wrote a passage. It does not depend on who is enrolled."""

    mean: np.ndarray
    within: np.ndarray
    """Within-class covariance normalisation: the directions in which one writer's samples differ."""
    within_gains: np.ndarray
    between: np.ndarray
    """Nuisance projection, and whitening: those that a pen, a size or a source gives to many writers alike."""
    between_gains: np.ndarray

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return unit(
            shrink(shrink(vectors - self.mean, self.within, self.within_gains), self.between, self.between_gains)
        )

    def pull_back(self, direction: np.ndarray) -> np.ndarray:
        """A direction among finished vectors, as one among pooled vectors."""
        return shrink(shrink(direction, self.between, self.between_gains), self.within, self.within_gains)


def shrink(vectors: np.ndarray, directions: np.ndarray, gains: np.ndarray) -> np.ndarray:
    if vectors.size <= 4 * directions.shape[1]:  # A matrix product would take longer to pack its operands.
        return vectors + np.vecmat(np.matvec(directions, vectors) * gains, directions)
    return vectors + (vectors @ directions.T * gains) @ directions
