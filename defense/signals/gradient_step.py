"""An image is probed in random directions, and then moved along some and against others.

Catches the first step of NES and of any other gradient estimate, one-sided or not. The closest
honest traffic is a robustness test, whose next noisy copy is new noise, and the average of such
copies, which moves along all of them. A noisy camera never sends the noiseless image.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from defense.features.pixels import Floats
from defense.features.statistics import kurtosis, remove_patch_means, row_rms
from defense.signals.signal import Figures
from defense.similarity.neighborhood import Neighborhood


@dataclass(frozen=True)
class GradientStep:
    name: ClassVar[str] = "gradient_step"
    figure_names: ClassVar[tuple[str, ...]] = ("probes", "share")
    message_template: ClassVar[str] = (
        "it moves an image that was probed in {probes:.0f} random directions, along some and "
        "against others, which explains {share:.0%} of the move"
    )

    weight: float = 4.5
    """It bans alone, as the probes before it are part of the evidence."""
    probes: int = 8
    window: int = 64
    common: float = 0.35
    """The mean cosine between probes. Frames of a noisy camera have 0.5."""
    scatter: float = 0.05
    """How much those cosines may vary. Only noise is so evenly unrelated."""
    significance: float = 3.3
    """How many times more the move's cosines vary."""

    def detect(self, neighborhood: Neighborhood) -> Figures | None:
        if len(neighborhood) < 2 or neighborhood.change_kurtosis > 6:
            return None
        history, nearest = (
            neighborhood.history,
            neighborhood.indexes[neighborhood.rows_by_distance[0]],
        )
        for hub in (history["digest"][nearest], history["hub_digest"][nearest]):
            spokes = (history["hub_digest"] == hub).nonzero()[0][-self.window :] if hub else ()
            if len(spokes) >= self.probes:
                centres = (history["digest"] == hub).nonzero()[0]
                if not len(centres):
                    return None
                cells = history.get_records([centres[0], *spokes])["cells"].astype(np.float32)
                moves = remove_patch_means(
                    np.concatenate([cells[1:], neighborhood.query.cells[None]]) - cells[0]
                )
                return self._explain(moves.reshape(len(moves), -1))
        return None

    def _explain(self, moves: Floats) -> Figures | None:
        """`moves` has a row for each probe, and a last one for the query."""
        sizes = row_rms(moves)
        if sizes.min() == 0:
            return None
        directions = moves / sizes[:, None]
        if kurtosis(directions) > 4.5:  # Photos stop here, before a product that wakes threads.
            return None
        cosines = directions @ directions.T / moves.shape[1]
        among, along = cosines[:-1, :-1], cosines[-1, :-1]
        single = ~np.tril(among < -0.4).any(1)  # One of each antithetic pair.
        among, along = among[single][:, single], along[single]
        if len(along) < self.probes:
            return None
        # The hub's own rounding is in every move, so all of them overlap by the same amount.
        overlaps = among[np.triu_indices(len(along), 1)]
        common, chance = float(overlaps.mean()), float(overlaps.std())
        if common > self.common or chance > self.scatter:
            return None
        shares = (along - along.mean()) ** 2
        if shares.mean() < (self.significance * chance) ** 2 or shares.max() > 0.7 * shares.sum():
            return None
        against = along.min() < min(common, 0.2) - 4 * chance
        return (len(along), min(shares.sum(), 1)) if against else None
