"""Use cases on the deployment as a whole: the mode, the audit log, and the overview."""

from dataclasses import dataclass

from service.db.repositories import Repositories
from service.db.traffic_stats import TrafficCounts
from service.schemas.admin_requests import (
    AccountListQuery,
    AuditListQuery,
    BanListQuery,
    ModeChangeRequest,
)
from service.schemas.admin_responses import AccountView, AuditView, BanView, ModeView, Page
from service.schemas.policy import Mode

_OVERVIEW_ITEM_COUNT = 5


@dataclass(frozen=True)
class Overview:
    mode: Mode
    traffic: dict[int, TrafficCounts]
    """By the Unix time at which each bucket starts."""
    account_count: int
    watched_count: int
    active_ban_count: int
    shadow_ban_count: int
    latest_bans: list[BanView]
    watched_accounts: list[AccountView]


class SystemAdmin:
    """`is_command` is true in a process that may lack the server's settings."""

    def __init__(self, repositories: Repositories, is_command: bool) -> None:
        self._repositories = repositories
        self._is_command = is_command

    def get_mode(self) -> ModeView:
        modes = self._repositories.modes
        return ModeView(mode=modes.get_served() if self._is_command else modes.get_current())

    def set_mode(self, request: ModeChangeRequest) -> ModeView:
        """Switch every replica. Accounts with a mode of their own keep it."""
        self._repositories.modes.set_override(request)
        return self.get_mode()

    def list_audit_entries(self, query: AuditListQuery) -> Page[AuditView]:
        return self._repositories.audit.list_page(query)

    def get_overview(self, bucket_count: int, bucket_seconds: int) -> Overview:
        """The traffic series has the latest `bucket_count` buckets of `bucket_seconds` each."""
        accounts, bans = self._repositories.accounts, self._repositories.ban_queries
        watched = AccountListQuery(limit=_OVERVIEW_ITEM_COUNT, status="watched")
        return Overview(
            mode=self.get_mode().mode,
            traffic=self._repositories.traffic_stats.read_series(bucket_count, bucket_seconds),
            account_count=accounts.count("all"),
            watched_count=accounts.count("watched"),
            active_ban_count=bans.count("active"),
            shadow_ban_count=bans.count("shadow"),
            latest_bans=bans.list_page(BanListQuery(limit=_OVERVIEW_ITEM_COUNT)).items,
            watched_accounts=accounts.list_page(watched).items,
        )
