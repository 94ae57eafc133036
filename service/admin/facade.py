"""The one entry point through which the admin API, the dashboard and the CLI act."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from service.admin.accounts import AccountAdmin
from service.admin.bans import BanAdmin
from service.admin.system import SystemAdmin
from service.db.database import Database
from service.db.repositories import Repositories
from service.schemas.admin_responses import Actor
from service.settings import Settings

if TYPE_CHECKING:  # Importing `defense` loads torch, which most commands do not need.
    from defense.history.store import Store


class Admin:
    """The use cases, for the `actor` that the audit log names.

    Args:
        history_store: The servers' history store, if this process can reach it.
        on_ban_change: Called after a ban starts or ends.
    """

    def __init__(
        self,
        database: Database,
        settings: Settings,
        actor: Actor,
        history_store: Store | None = None,
        on_ban_change: Callable[[], None] = lambda: None,
    ) -> None:
        repositories = Repositories(database, settings, actor)
        self.accounts = AccountAdmin(repositories, history_store)
        self.bans = BanAdmin(repositories, on_ban_change)
        self.system = SystemAdmin(repositories, is_command=actor == "cli")


@contextmanager
def open_command_admin(settings: Settings, history_store: Store | None = None) -> Iterator[Admin]:
    """Open and migrate the database for one command, or raise SetupError."""
    with closing(Database(settings)) as database:
        yield Admin(database, settings, "cli", history_store)
