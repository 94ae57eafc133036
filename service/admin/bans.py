"""Use cases on bans and the allowlist."""

from collections.abc import Callable
from dataclasses import dataclass

from service.db.repositories import Repositories
from service.schemas.account import Account
from service.schemas.admin_requests import (
    AuditedRequest,
    AuditListQuery,
    BanListQuery,
    ExpiryRequest,
)
from service.schemas.admin_responses import AccountView, AuditView, BanDetails, BanView, Page


@dataclass(frozen=True)
class SampleImages:
    """The packed thumbnail of a query that added evidence, and its packed difference image."""

    thumbnail: bytes
    change: bytes | None


@dataclass(frozen=True)
class BanSummary:
    ban: BanDetails
    account: Account
    samples: list[SampleImages]
    audit_entries: list[AuditView]


class BanAdmin:
    """Its methods raise NotFoundError for an unknown account or ban.

    `on_change` is called after a ban starts or ends, so that a server can clear its cache.
    """

    def __init__(self, repositories: Repositories, on_change: Callable[[], None]) -> None:
        self._repositories = repositories
        self._bans = repositories.bans
        self._on_change = on_change

    def create(self, account_id: str, request: ExpiryRequest) -> BanView:
        """Ban the account. This replaces any other ban, and any allowlist entry."""
        ban = self._bans.create_manual_ban(account_id, request)
        self._on_change()
        return ban

    def lift(
        self, account_id: str, request: AuditedRequest, reference: str | None = None
    ) -> AccountView:
        """Lift the ban `reference`, or without one all open bans, and return the account."""
        self._bans.lift(account_id, request, reference)
        self._on_change()
        return self._repositories.accounts.get_view(account_id)

    def add_to_allowlist(self, account_id: str, request: ExpiryRequest) -> AccountView:
        self._bans.add_to_allowlist(account_id, request)
        self._on_change()
        return self._repositories.accounts.get_view(account_id)

    def remove_from_allowlist(self, account_id: str, request: AuditedRequest) -> AccountView:
        self._bans.remove_from_allowlist(account_id, request)
        return self._repositories.accounts.get_view(account_id)

    def list_page(self, query: BanListQuery) -> Page[BanView]:
        return self._repositories.ban_queries.list_page(query)

    def get_details(self, reference: str) -> BanDetails:
        from service.admin.ban_details import get_ban_details  # It loads torch, through `defense`.

        return get_ban_details(self._repositories, reference)

    def get_summary(self, reference: str) -> BanSummary:
        """Return the details, with the account, the query samples and the audit entries."""
        ban, repositories = self.get_details(reference), self._repositories
        rows = repositories.query_samples.list_for_ban(reference)
        return BanSummary(
            ban,
            repositories.accounts.get(ban.account_id),
            [SampleImages(row.thumbnail, row.change) for row in rows if row.thumbnail],
            repositories.audit.list_page(AuditListQuery(q=reference)).items,
        )
