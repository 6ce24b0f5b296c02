"""One colour a card, the same on every page and in both themes."""

import math
import zlib
from functools import lru_cache

from gpuboard import catalog

NEUTRAL = "#858b96"
# For the series of one chart, in order. Each reads on the light theme and on the dark.
PALETTE = ("#3d74f0", "#e8772e", "#17a589", "#b05fd6", "#d9a514", "#e0527e", "#2bb1d9", "#7f9a2c")
ACCENT = PALETTE[0]
_HUE_STEP = 138.7  # Near the golden angle.
_LIGHTNESS = (0.62, 0.70, 0.55)
# From Björn Ottosson's definition of Oklab.
_OKLAB_TO_LMS = ((0.39633778, 0.21580376), (-0.10556135, -0.06385417), (-0.08948418, -1.29148555))
_LMS_TO_RGB = (
    (4.07674166, -3.30771159, 0.23096993),
    (-1.26843800, 2.60975740, -0.34131940),
    (-0.00419609, -0.70341861, 1.70761470),
)


@lru_cache(maxsize=4096)
def card_colour(slug: str) -> str:
    """Neighbours in the catalogue, which are the cards most often compared, get distant hues."""
    listed = [card.slug for card in sorted(catalog.listed_cards().values(), key=lambda c: c.slug != c.model)]
    return distinct_colour(listed.index(slug) if slug in listed else zlib.crc32(slug.encode()))


def distinct_colour(place: int) -> str:
    hue = math.radians(250 + place * _HUE_STEP)
    # A yellow as dark as the other hues would be brown.
    yellowness = max(0, math.cos(hue - math.radians(95))) ** 3
    return _from_oklch(min(_LIGHTNESS[place % 3] + 0.14 * yellowness, 0.76), 0.14, hue)


def _from_oklch(lightness: float, chroma: float, hue: float) -> str:
    cones = [(lightness + chroma * (a * math.cos(hue) + b * math.sin(hue))) ** 3 for a, b in _OKLAB_TO_LMS]
    linear = (sum(weight * cone for weight, cone in zip(row, cones, strict=True)) for row in _LMS_TO_RGB)
    return "#" + "".join(f"{round(255 * min(max(value, 0), 1) ** (1 / 2.2)):02x}" for value in linear)
