"""The composition root: builds the objects of one running server from its settings."""

from functools import partial
from importlib.metadata import version
from typing import Any

import torch

from service.accounting.traffic_stats import TrafficStats
from service.accounting.usage_meter import UsageMeter
from service.admin.facade import Admin
from service.admin.health import HealthChecker
from service.admin.operator_access import OperatorAccess
from service.admin.signup import SignupService
from service.admission.account_resolver import AccountResolver
from service.admission.decoder_pool import DecoderPool
from service.admission.fair_executor import FairExecutor
from service.admission.quota import Quotas
from service.admission.rate_limiter import RateLimiter
from service.admission.request_admitter import RequestAdmitter
from service.background.erasure_consumer import ErasureConsumer
from service.background.outbox_consumer import OutboxConsumer
from service.background.scheduler import Scheduler
from service.background.webhook import Webhook
from service.db.account_policy import publish_default_max_top_k
from service.db.database import Database
from service.db.quota_windows import QuotaWindowRepository
from service.db.repositories import Repositories
from service.db.retention import delete_expired_rows
from service.db.server_lock import acquire_server_lock
from service.enforcement.ban_response_cache import BanResponseCache
from service.enforcement.detector_registry import (
    DetectorRegistry,
    get_model_key,
    open_history_store,
)
from service.enforcement.enforcer import Enforcer
from service.enforcement.verdict_recorder import VerdictRecorder
from service.inference.classifier import create_classifier
from service.inference.device import select_device
from service.inference.models.loading import load_metadata
from service.observability import metrics
from service.pipeline import Pipeline
from service.settings import Settings


class ServiceContainer:
    """Loads the model and starts the background jobs. It raises SetupError if that fails."""

    def __init__(self, settings: Settings) -> None:
        # There is a worker thread for each core, with which torch's own pool would contend.
        torch.set_num_threads(1)
        device = select_device(settings)
        self.settings = settings

        self._database = database = Database(settings)
        self._lock_file = acquire_server_lock(database, settings)
        repositories_for = partial(Repositories, database, settings)
        self._repositories = repositories = repositories_for("server")
        self.operator_access = OperatorAccess(repositories_for("dashboard"), settings)
        self._history_store = store = open_history_store(settings)
        self._traffic_stats = stats = TrafficStats(repositories.traffic_stats)
        self.usage_meter = UsageMeter(repositories.usage)

        self.model = metadata = load_metadata(settings.model, for_inference=not settings.check_only)
        self._decoders = DecoderPool(metadata.preprocessing, settings)
        self._detectors = DetectorRegistry(
            settings, database, store, get_model_key(metadata), device
        )
        recorder = VerdictRecorder(repositories_for("detector"), stats, settings.thumbnails)
        enforcer = Enforcer(self._detectors, recorder, stats, settings)
        self.classifier = None if settings.check_only else create_classifier(settings, device)
        self.pipeline = Pipeline(self._decoders, enforcer, self.classifier)

        extra_threads = self.classifier.engine.extra_thread_count if self.classifier else 0
        self._executor = FairExecutor(settings.threads + extra_threads, spare_threads=1)
        self._quotas = Quotas(QuotaWindowRepository(database))
        limiter = RateLimiter(settings, store, self._quotas)
        self.account_resolver = AccountResolver(
            repositories_for("customer"), repositories_for("gateway"), repositories, limiter
        )
        self.admitter = RequestAdmitter(
            self._executor, limiter, self._quotas, self.usage_meter, stats, settings
        )

        self.ban_response_cache = cache = BanResponseCache[Any]()
        self.api_admin = Admin(database, settings, "api", store, cache.clear)
        self.dashboard_admin = Admin(database, settings, "dashboard", store, cache.clear)
        self.signup = SignupService(
            Admin(database, settings, "customer").accounts, limiter, settings
        )
        self.health = HealthChecker(
            repositories, store, self.usage_meter, self.classifier, settings
        )

        repositories.modes.publish_setting()
        publish_default_max_top_k(database, settings.default_max_top_k)
        metrics.PENDING_REQUESTS.set_function(lambda: self.admitter.request_slots.used)
        metrics.BUFFERED_BYTES.set_function(lambda: self.admitter.memory_budget.used)
        self._update_build_info()
        self.scheduler = self._start_background_jobs()

    def close(self) -> None:
        self._decoders.close()
        self._executor.close()
        self.scheduler.close()
        self._database.close()
        self._lock_file.close()

    def _start_background_jobs(self) -> Scheduler:
        database, repositories, scheduler = self._database, self._repositories, Scheduler()
        outbox = OutboxConsumer(
            database, Webhook(self.settings, repositories.audit), self._detectors
        )
        erasures = ErasureConsumer(repositories.erasures, self._history_store, self._detectors)
        scheduler.schedule(1, outbox.deliver_next_event)
        scheduler.schedule(1, outbox.delete_next_history)
        scheduler.schedule(1, erasures.apply_new_erasures)
        scheduler.schedule(1, self._traffic_stats.flush)
        scheduler.schedule(1, self.usage_meter.flush, run_at_shutdown=True)
        scheduler.schedule(1, self._quotas.retry_refunds, run_at_shutdown=True)
        scheduler.schedule(5, self._update_build_info)
        scheduler.schedule(60, partial(delete_expired_rows, database, self.settings))
        return scheduler

    def _update_build_info(self) -> None:
        metrics.BUILD_INFO.info(
            {
                "version": version("probewall"),
                "model": self.model.name,
                "precision": self.settings.precision,
                "mode": self._repositories.modes.get_current(),
                "detector": self._detectors.default.version,
            }
        )
