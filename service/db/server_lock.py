"""Keeps servers that cannot share history from running on the same data."""

import fcntl
from pathlib import Path
from typing import BinaryIO

from service.db.database import Database
from service.errors import SetupError
from service.settings import PREFIX, Settings


def acquire_server_lock(database: Database, settings: Settings) -> BinaryIO:
    """Return the lock file, which holds the lock until it is closed or the process ends.

    Servers with Redis share the lock. One without Redis needs it alone.
    """
    url = database.engine.url
    is_file = url.get_backend_name() == "sqlite" and url.database
    path = Path(f"{url.database}.lock") if is_file else settings.data_dir / "server.lock"
    file = path.open("ab")
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if settings.redis_url else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise SetupError(
            f"Another server is running on {path.parent}, and each would keep separate query "
            f"histories. Stop it, set the same {PREFIX}REDIS_URL, or choose another "
            f"{PREFIX}DATA_DIR."
        ) from None
    return file
