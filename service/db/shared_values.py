"""Values that every replica must agree on: secrets and the calibration."""

import secrets

from sqlalchemy import select

from service.db.database import Database
from service.db.keys import hash_token
from service.db.tables import SharedValueRow
from service.settings import ADMIN_TOKEN_FILE, Settings
from service.text_files import read_text

PAPER_RHO_PREFIX, THRESHOLDS_PREFIX = "paper_rho:", "thresholds:"
"""Key prefixes, followed by an encoder's digest and by a profile's name."""


def read_value(database: Database, name: str) -> str | None:
    with database.session() as session:
        row = session.get(SharedValueRow, name)
        return row.value if row else None


def write_value(database: Database, name: str, value: str) -> None:
    with database.session.begin() as session:
        session.merge(SharedValueRow(name=name, value=value))


def has_paper_rho(database: Database, settings: Settings) -> bool:
    stored = select(SharedValueRow.name).where(
        SharedValueRow.name.startswith(PAPER_RHO_PREFIX, autoescape=True)
    )
    with database.session() as session:
        return bool(settings.paper_rho or session.scalar(stored))


def get_or_create_encoder_secret(database: Database) -> bytes:
    return bytes.fromhex(get_or_insert_value(database, "encoder_secret", secrets.token_hex(32)))


def get_or_create_admin_token_digest(database: Database, settings: Settings) -> str:
    """Hash the setting, or else the token that the first replica generates and saves to a file."""
    if settings.admin_token:
        return hash_token(settings.admin_token.get_secret_value())
    if stored := read_value(database, "admin_token_sha256"):
        return stored
    # The file comes first, so that a crash cannot leave a hash whose token nobody has.
    path = settings.data_dir / ADMIN_TOKEN_FILE
    path.touch(mode=0o600)
    token = read_text(path).strip() or f"pwadmin_{secrets.token_urlsafe(32)}"
    path.write_text(token + "\n")
    return get_or_insert_value(database, "admin_token_sha256", hash_token(token))


def get_or_insert_value(database: Database, name: str, candidate: str) -> str:
    """Return the stored value, after inserting `candidate` if there is none."""
    database.insert_unless_present(SharedValueRow(name=name, value=candidate))
    return read_value(database, name) or candidate
