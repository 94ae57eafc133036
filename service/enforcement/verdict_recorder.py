"""Stores what operators need of the detector's verdicts. Most verdicts cause no write."""

import logging
import threading
from datetime import timedelta

from cachetools import TTLCache

from defense import Verdict
from defense.features.pixels import Pixels
from service.accounting.traffic_stats import TrafficStats
from service.db.repositories import Repositories
from service.db.tables import BanRow, QuerySampleRow
from service.images.thumbnails import create_thumbnail, serialize_array
from service.observability import metrics
from service.schemas.account import Account
from service.schemas.clock import now

logger = logging.getLogger(__name__)

_WATCH_DURATION = timedelta(minutes=10)
"""How long an account is shown as watched. It is renewed after half of that, to limit writes."""
_REFUSAL_AUDIT_INTERVAL_SECONDS = 60
"""An account's refusals get one audit entry in this time, so that retries cannot flood the log."""


class VerdictRecorder:
    def __init__(
        self, repositories: Repositories, traffic_stats: TrafficStats, store_thumbnails: bool
    ) -> None:
        self._repositories = repositories
        self._traffic_stats = traffic_stats
        self._store_thumbnails = store_thumbnails
        self._recently_refused: TTLCache[str, bool] = TTLCache(
            10_000, _REFUSAL_AUDIT_INTERVAL_SECONDS
        )
        self._lock = threading.Lock()

    def record_verdict(
        self, account: Account, image: Pixels, verdict: Verdict, detector_version: str, shadow: bool
    ) -> BanRow | None:
        """Return the committed ban if the verdict is one, and otherwise None."""
        if trace := verdict.trace:
            sample = QuerySampleRow(account_id=account.id, epoch=account.epoch, shadow=shadow)
            sample.fingerprint = serialize_array(trace.fingerprint)
            if self._store_thumbnails:
                sample.thumbnail, sample.change = (
                    serialize_array(create_thumbnail(image)),
                    serialize_array(trace.change),
                )
            self._repositories.query_samples.add(sample)
        accounts = self._repositories.accounts
        reason = f"In shadow: {verdict.reason}" if shadow else verdict.reason
        if verdict.action == "ban":
            return self._record_ban(account, verdict, detector_version, shadow)
        if verdict.action == "refuse":
            self._record_refusal(account, reason)
        elif verdict.action == "watch":
            if (account.watched_until or now()) < now() + _WATCH_DURATION / 2:
                accounts.set_watched_until(account, now() + _WATCH_DURATION, reason)
        elif account.watched_until:
            accounts.set_watched_until(account, None)
        return None

    def _record_ban(
        self, account: Account, verdict: Verdict, detector_version: str, shadow: bool
    ) -> BanRow | None:
        bans = self._repositories.bans
        ban, is_new = bans.create_detector_ban(account, verdict, detector_version, shadow)
        if ban and is_new:
            metrics.BANS.labels(str(shadow).lower()).inc()
            self._traffic_stats.count(bans=1)
            outcome = "Would have banned" if shadow else "Banned"
            logger.warning("%s %s (%s). %s", outcome, account.id, ban.reference, ban.reason)
        return ban

    def _record_refusal(self, account: Account, reason: str) -> None:
        with self._lock:
            if account.id in self._recently_refused:
                return
            self._recently_refused[account.id] = True
        self._repositories.audit.commit_entry("refused", account.id, reason)
