"""Runs the detector on a query, and applies its verdict according to the account's mode."""

import logging
from dataclasses import replace

from defense import HistoryUnavailableError, Verdict
from defense.features.pixels import Pixels
from service.accounting.traffic_stats import TrafficStats
from service.db.database import SQL_OUTAGES
from service.enforcement.detector_registry import DetectorRegistry
from service.enforcement.verdict_recorder import VerdictRecorder
from service.errors import ForbiddenError, NotFoundError
from service.observability import metrics
from service.schemas.account import Account, get_history_epoch
from service.settings import Settings

logger = logging.getLogger(__name__)


class Enforcer:
    def __init__(
        self,
        detectors: DetectorRegistry,
        recorder: VerdictRecorder,
        traffic_stats: TrafficStats,
        settings: Settings,
    ) -> None:
        self._detectors = detectors
        self._recorder = recorder
        self._traffic_stats = traffic_stats
        self._settings = settings

    def check_query(self, account: Account, image: Pixels) -> Verdict:
        """Return the verdict on a query that may be classified. `image` is the model's input.

        Raises:
            BannedError: The query caused a ban, which is committed by then.
            ForbiddenError: The query is refused.
            HistoryUnavailableError: The history store is down, and the mode requires it.
        """
        self._traffic_stats.count(queries=1)
        if (mode := account.effective_mode) == "off":
            return Verdict()
        detector = self._detectors.get_detector(account.profile)
        try:
            with metrics.DETECTOR_SECONDS.time():
                verdict = detector.check(account.id, image, get_history_epoch(account.epoch, mode))
        except HistoryUnavailableError as error:
            if self._settings.requires_history(mode):
                raise
            metrics.UNCHECKED_IMAGES.inc()
            logger.warning("A query was served without detection. %s", error)
            return Verdict()
        metrics.VERDICTS.labels(verdict.action).inc()

        if mode == "shadow":
            try:
                self._recorder.record_verdict(
                    account, image, verdict, detector.version, shadow=True
                )
            except (*SQL_OUTAGES, NotFoundError) as error:
                logger.warning("A shadow verdict was not recorded. %s", error)
            return Verdict()
        ban = self._recorder.record_verdict(account, image, verdict, detector.version, shadow=False)
        if verdict.answer:
            return verdict if account.rounding else replace(verdict, round_scores=False)
        self._traffic_stats.count(refusals=1)
        if ban:
            raise account.create_banned_error(ban.reference, ban.expires_at)
        raise ForbiddenError("query_refused", "This query was refused.")
