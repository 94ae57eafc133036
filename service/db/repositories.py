"""All repositories, bound to the actor that their audit entries name."""

from service.db.account_policy import GrantColumns
from service.db.accounts import AccountRepository
from service.db.audit import AuditRepository
from service.db.ban_queries import BanQueries
from service.db.bans import BanRepository
from service.db.database import Database
from service.db.erasures import ErasureRepository
from service.db.imports import AccountImporter
from service.db.keys import KeyRepository
from service.db.modes import ModeRepository
from service.db.query_samples import QuerySampleRepository
from service.db.traffic_stats import TrafficStatsRepository
from service.db.usage import UsageRepository
from service.schemas.admin_responses import Actor
from service.settings import Settings


class Repositories:
    def __init__(self, database: Database, settings: Settings, actor: Actor) -> None:
        columns = GrantColumns(database, settings, is_command=actor == "cli")
        self.database = database
        self.audit = AuditRepository(database, actor)
        self.accounts = AccountRepository(database, self.audit, columns, settings)
        self.imports = AccountImporter(database, self.audit, columns)
        self.erasures = ErasureRepository(database)
        self.keys = KeyRepository(database, self.audit)
        self.bans = BanRepository(database, self.audit, settings)
        self.ban_queries = BanQueries(database)
        self.query_samples = QuerySampleRepository(database)
        self.modes = ModeRepository(database, self.audit, settings.mode)
        self.usage = UsageRepository(database)
        self.traffic_stats = TrafficStatsRepository(database)
