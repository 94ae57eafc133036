"""Sources of API keys: the service's sign-up route, or a key file."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

from attack_client.api import ServiceApi
from attack_client.errors import AttackError
from attack_client.text_files import read_text


def generate_signup_keys(api: ServiceApi) -> Iterator[str]:
    """Return an infinite iterator that creates one account for each key requested."""
    return (api.create_account(f"probewall-attack-{number}") for number in count(1))


def read_key_file(path: Path) -> Iterator[str]:
    """Read one API key per line, skipping blank lines, duplicates and `#` comments.

    Raises:
        AttackError: The file is unreadable, has a malformed line, or contains no keys.
    """
    try:
        lines = read_text(path).splitlines()
    except OSError as error:
        raise AttackError(f"Cannot read key file {path}: {error}") from error
    keys = [line.partition("#")[0].strip() for line in lines]
    for line_number, key in enumerate(keys, 1):
        if key and not (key.isascii() and key.replace("-", "").replace("_", "").isalnum()):
            raise AttackError(
                f"Line {line_number} of {path} is not a valid API key; expected one key per line."
            )
    if not any(keys):
        raise AttackError(f"Key file {path} contains no keys.")
    return iter(dict.fromkeys(filter(None, keys)))
