"""One square at a time is pushed a bounded way.

Catches the Square attack, by its equal steps up and down, or by the stripes that it first laid on
an earlier query. The closest honest traffic is an occlusion sweep or a translucent highlight, whose
changes depend on what they cover, and whose stripes were in the photo from the start.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from defense.features.pixels import Floats
from defense.features.sampling import BORDER, IS_HORIZONTAL
from defense.features.statistics import (
    compute_color_power,
    compute_dc_fraction,
    compute_quantile,
    cosine_similarity,
    kurtosis,
    remove_patch_means,
    rms,
    row_rms,
)
from defense.signals.signal import Figures
from defense.similarity.neighborhood import Neighborhood

_TOP_AND_BOTTOM = IS_HORIZONTAL[BORDER].nonzero()[0]


@dataclass(frozen=True)
class SquareStep:
    name: ClassVar[str] = "square_step"
    figure_names: ClassVar[tuple[str, ...]] = ("share", "change")
    message_template: ClassVar[str] = (
        "it differs from an earlier query only within one square, {share:.0%} of the image, where "
        "each channel is pushed by up to {change:.0f} levels"
    )

    weight: float = 1.1
    most: float = 40.0
    upright: float = 0.6
    """How alike the stripes are from one row to the next."""

    def detect(self, neighborhood: Neighborhood) -> Figures | None:
        if not len(neighborhood) or not 0 < neighborhood.nearest_distance < self.most:
            return None
        sizes = np.sqrt(compute_color_power(neighborhood.nearest_change))
        changed = sizes > 0.25 * sizes.max()
        rows, columns = changed.nonzero()
        if not len(rows) or rows[-1] - rows[0] == len(sizes) - 1:
            return None
        columns.sort()
        box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        height, width = changed[box].shape
        if sizes.max() > self.most or abs(height - width) > 1 or height < 3:
            return None
        if changed[box].mean() < 0.7 or compute_dc_fraction(neighborhood.nearest_change[box]) < 0.7:
            return None
        elsewhere = np.abs(neighborhood.thumbnail_changes).max((0, 3))
        elsewhere[max(rows[0] - 1, 0) : rows[-1] + 2, max(columns[0] - 1, 0) : columns[-1] + 2] = 0
        if elsewhere.max() < 0.5 * sizes.max():  # Always one square: a picture in a fixed frame.
            return None
        if not (
            self._is_exact(neighborhood.point_changes[neighborhood.rows_by_distance[0]])
            or self._was_striped(neighborhood)
        ):
            return None
        return changed.mean(), float(np.abs(neighborhood.nearest_change).max())

    def _was_striped(self, neighborhood: Neighborhood) -> bool:
        """Whether one of the first queries of this picture lacks the query's random stripes."""
        earliest = (
            neighborhood.global_distances < 4 * neighborhood.nearest_distance + 4
        ).nonzero()[0][:3]
        striped = neighborhood.query.detail[_TOP_AND_BOTTOM]
        for cells in neighborhood.history.get_records(earliest)["cells"]:
            plain = remove_patch_means(cells[_TOP_AND_BOTTOM].astype(np.float32))
            stripes = striped - plain
            if (
                compute_quantile(row_rms(stripes.reshape(len(stripes), -1)), 0.3)
                > max(1, 0.7 * rms(stripes))
                and cosine_similarity(stripes[:, 0], stripes[:, 1]) > self.upright
                and abs(cosine_similarity(stripes[:, :, 1:], stripes[:, :, :-1])) < 0.35
                and abs(cosine_similarity(stripes, plain)) < 0.3
                and kurtosis(stripes) < 4
            ):
                return True
        return False

    def _is_exact(self, changes: Floats) -> bool:
        """Whether values went up, and others down, by one and the same amount."""
        moved = changes[changes != 0]
        if min(np.count_nonzero(moved > 0), np.count_nonzero(moved < 0)) < 4:
            return False
        step = compute_quantile(np.abs(moved))
        return step > 3 and float((np.abs(np.abs(moved) - step) < 0.5).mean()) > 0.9
