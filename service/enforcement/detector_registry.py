"""Builds the history store and the detectors that the settings ask for."""

import json
import warnings
from collections.abc import Collection, Mapping
from dataclasses import astuple, replace

import torch

from defense import Detector, MemoryStore, PaperDetector, RedisStore, Retention, SiameseEncoder
from defense.history.store import Store
from defense.profiles import PROFILES, Profile
from defense.verdict import DetectorProtocol
from service.db import shared_values
from service.db.database import Database
from service.db.shared_values import PAPER_RHO_PREFIX, THRESHOLDS_PREFIX
from service.errors import SetupError
from service.inference.models.metadata import ModelMetadata
from service.schemas.account import get_history_epoch
from service.schemas.policy import ProfileName
from service.settings import MIB, Settings

_STORED_THRESHOLD_FIELDS = {"ban_evidence": "ban_threshold", "dense": "near_duplicate_threshold"}
"""Maps the keys of the stored calibration, which are frozen, to fields of `Profile`."""
_PAPER_SETUP_COMMANDS = """\
  probewall train-encoder DIR   # DIR holds one directory of images per class
  probewall calibrate DIR       # DIR holds benign images"""
_PAPER_UNAVAILABLE_WARNING = (
    "An account asks for the paper profile, which was not prepared when this server started. "
    "It gets the default profile."
)


def get_history_entry_bytes(settings: Settings) -> int:
    """Return the history budget for entries. Search columns and overhead take the other third."""
    return settings.history_memory_mb * MIB * 2 // 3


def open_history_store(settings: Settings) -> Store:
    if not settings.redis_url:
        return MemoryStore(get_history_entry_bytes(settings))
    try:
        return RedisStore(settings.redis_url.get_secret_value())
    except ValueError as error:
        raise SetupError(f"PROBEWALL_REDIS_URL: {error}") from error


class DetectorRegistry:
    """A detector for each profile, on one store. `paper` is missing until it has been prepared."""

    def __init__(
        self,
        settings: Settings,
        database: Database,
        store: Store,
        model: str,
        device: torch.device,
        profiles: Mapping[str, Profile] | None = None,
    ) -> None:
        retention = Retention(
            settings.history_queries,
            settings.history_hours * 3600,
            get_history_entry_bytes(settings),
        )
        profiles = profiles or load_calibrated_profiles(database)
        secret, base = shared_values.get_or_create_encoder_secret(database), profiles["balanced"]
        base_detector = Detector(
            secret, base, store=store, retention=retention, model=model, device=device
        )
        self.by_name: dict[str, DetectorProtocol] = {
            name: base_detector.with_profile(each) for name, each in profiles.items()
        }
        try:
            encoder = load_paper_encoder(settings, device)
            rho = _read_paper_rho(settings, database, encoder)
            self.by_name["paper"] = PaperDetector(
                encoder, rho, store=store, retention=retention, model=model
            )
        except SetupError:
            if settings.profile == "paper":
                raise
        self.default = self.by_name[settings.profile]

    def get_detector(self, profile: ProfileName | None) -> DetectorProtocol:
        if profile and profile not in self.by_name:
            warnings.warn(_PAPER_UNAVAILABLE_WARNING, stacklevel=1)
        return self.by_name.get(profile or "", self.default)

    def evict_replicas(self, account_ids: Collection[str]) -> None:
        for detector in self.by_name.values():
            detector.evict_replicas(account_ids)

    def delete_history(self, account_id: str, epoch: int) -> None:
        for detector in self.by_name.values():
            for mode in ("enforce", "shadow"):
                detector.forget(account_id, get_history_epoch(epoch, mode))


def load_calibrated_profiles(database: Database) -> dict[str, Profile]:
    """Return each profile, with the thresholds that `probewall calibrate` stored for it."""
    profiles = {}
    for name, profile in PROFILES.items():
        stored = json.loads(shared_values.read_value(database, THRESHOLDS_PREFIX + name) or "{}")
        thresholds = {_STORED_THRESHOLD_FIELDS[key]: value for key, value in stored.items()}
        profiles[name] = replace(profile, **thresholds)
    return profiles


def get_model_key(metadata: ModelMetadata) -> str:
    """Return the string that separates the histories of different models."""
    return json.dumps([metadata.name, metadata.version, astuple(metadata.preprocessing)])


def _read_paper_rho(settings: Settings, database: Database, encoder: SiameseEncoder) -> float:
    if rho := settings.paper_rho or shared_values.read_value(database, get_rho_key(encoder)):
        return float(rho)
    raise SetupError(
        "The paper profile has no rho for this encoder. Run the second of these "
        f"commands:\n{_PAPER_SETUP_COMMANDS}"
    )


def load_paper_encoder(settings: Settings, device: torch.device) -> SiameseEncoder:
    path = settings.paper_encoder_path
    if not path.is_file():
        raise SetupError(
            f"The paper profile needs an encoder, at {path}, and a rho. "
            f"Run:\n{_PAPER_SETUP_COMMANDS}"
        )
    try:
        return SiameseEncoder.load(path, device)
    except ValueError as error:
        raise SetupError(str(error)) from error


def get_rho_key(encoder: SiameseEncoder) -> str:
    return PAPER_RHO_PREFIX + encoder.digest
