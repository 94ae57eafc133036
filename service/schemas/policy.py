"""The detector's modes and profiles, as settings and accounts name them."""

from typing import Literal

Mode = Literal["enforce", "shadow", "off"]
ProfileName = Literal["balanced", "strict", "paper"]
