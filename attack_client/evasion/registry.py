"""The evasion attacks, by name."""

from collections.abc import Callable
from functools import partial

import numpy as np

from attack_client.errors import AttackError
from attack_client.evasion.attacks.bandits import run_bandits
from attack_client.evasion.attacks.hop_skip_jump import run_hop_skip_jump
from attack_client.evasion.attacks.nes import run_nes
from attack_client.evasion.attacks.rays import run_rays
from attack_client.evasion.attacks.sign_hunter import run_sign_hunter
from attack_client.evasion.attacks.simba import run_simba_dct, run_simba_pixels
from attack_client.evasion.attacks.square import run_square
from attack_client.evasion.attacks.tile_search import run_tile_search
from attack_client.evasion.attacks.toolbox import import_toolbox
from attack_client.evasion.target import ImageTarget

type Attack = Callable[[ImageTarget, np.random.Generator], None]

_GRID_SIZE = 28
_TOOLBOX_ATTACKS: dict[str, Attack] = {
    "square": run_square,
    "simba-pixels": run_simba_pixels,
    "simba-dct": run_simba_dct,
    "hop-skip-jump": run_hop_skip_jump,
}
ATTACKS: dict[str, Attack] = {
    "nes": run_nes,
    "nes-one-sided": partial(run_nes, is_antithetic=False),
    "nes-tiles": partial(run_nes, grid_size=_GRID_SIZE),
    "nes-gray": partial(run_nes, grid_size=_GRID_SIZE, is_gray=True),
    "bandits": run_bandits,
    "sign-hunter": run_sign_hunter,
    "tile-search": run_tile_search,
    "rays": run_rays,
    **_TOOLBOX_ATTACKS,
}
LABEL_ONLY_ATTACKS = frozenset({"rays", "hop-skip-jump"})
"""The attacks that read only the top label."""


def load_attack(name: str) -> Attack:
    """Return the attack `name`, with its dependencies imported.

    Raises:
        AttackError: `name` is unknown, or the attack's optional dependency is missing.
    """
    if name not in ATTACKS:
        raise AttackError(f"Unknown attack {name!r}; expected one of {', '.join(ATTACKS)}.")
    if name in _TOOLBOX_ATTACKS:
        import_toolbox()
    return ATTACKS[name]
