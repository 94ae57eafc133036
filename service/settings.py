"""Settings, from PROBEWALL_* variables, secret files and a TOML file, in that precedence."""

import ipaddress
import logging
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Literal

import platformdirs
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    HttpUrl,
    Secret,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from service.errors import SetupError
from service.schemas.policy import Mode, ProfileName
from service.schemas.rate_limit import UNLIMITED, RateLimit
from service.text_files import read_text

PREFIX = "PROBEWALL_"
CONFIG_VARIABLE = f"{PREFIX}CONFIG"
SECRETS_VARIABLE = f"{PREFIX}SECRETS_DIR"
ADMIN_TOKEN_FILE = "admin-token"
"""In the data directory."""
MIB = 1 << 20

UserPath = Annotated[Path, AfterValidator(Path.expanduser)]


def _strip_secret(value: object) -> object:
    """`echo` and editors end a secret with a line break, which no HTTP header can carry."""
    if isinstance(value, str) and not (value := value.strip()).isprintable():
        raise ValueError("must not contain a line break or another control character")
    return value


Token = Annotated[SecretStr, Field(min_length=1), BeforeValidator(_strip_secret)]
StoreUrl = Annotated[SecretStr, BeforeValidator(_strip_secret)]


def _count_cores() -> int:
    import joblib

    return int(joblib.cpu_count())


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, extra="forbid", frozen=True
    )

    model: str = "resnet50.a1_in1k"
    """A timm name, or the path of a model that has a manifest beside it, or of a manifest alone."""
    upstream_url: Secret[HttpUrl] | None = None
    """A model on an Open Inference Protocol server, which then replaces the local engine."""
    upstream_token: Token | None = None
    """Sent to that server as bearer."""
    upstream_timeout_seconds: float = Field(10, gt=0, allow_inf_nan=False)
    """The timeout for one image's request to that server."""
    upstream_connections: int = Field(16, ge=1, le=1024)
    """Concurrent requests to that server, beyond one for each core."""
    precision: Literal["exact", "fast"] = "exact"
    """`exact` is the model's own float32; `fast` is int8 on a CPU and float16 on a GPU."""
    layers: str = ""
    """Serving layers in order, each with an optional strength: `jpeg:50,crop`."""
    quilting_dir: UserPath | None = None
    """Clean images, from which quilting takes its patches."""
    threads: int = Field(default_factory=_count_cores, ge=1, le=1024)
    """Cores to use. Unset, all that the process and its container may."""
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    """Where the classifier, the encoder and the k-NN run."""
    data_dir: UserPath = Field(default_factory=lambda: platformdirs.user_data_path("probewall"))
    """Holds SQLite, exported models, the admin token and the paper's encoder."""
    admin_token: Token | None = None
    """Authorizes the admin API. Unset, one is generated at the first start."""
    gateway_token: Token | None = None
    """Lets its bearer name the account in X-Probewall-Account."""
    check_only: bool = False
    """Serve /v1/check, and load no classifier."""
    metrics_token: Token | None = None
    """Authorizes /metrics alone."""
    redis_url: StoreUrl | None = None
    """Keeps history and rate-limit counts in Redis, or its cluster, instead of in the process."""
    database_url: StoreUrl | None = None
    """An SQLAlchemy URL. Unset, SQLite in the data directory."""
    database_connections: int = Field(7, ge=2, le=1000)
    """The most PostgreSQL connections that one process opens."""

    profile: ProfileName = "balanced"
    """The default detector profile."""
    mode: Mode = "enforce"
    """`shadow` records bans and never acts on them; `off` runs no detector."""
    fail_open: bool = False
    """While the history store is unreachable, serve queries without detection instead of 503."""
    history_queries: int = Field(1000, ge=64)
    """Queries retained per account."""
    history_hours: float = Field(24, gt=0, le=24 * 365)
    """How long a query is retained."""
    history_memory_mb: int = Field(1024, ge=16)
    """Memory for history in this process; the least recently active accounts are evicted."""

    ban_hours: float = Field(24, ge=0, le=24 * 365)
    """How long the detector's first ban of an account lasts. With 0, its bans never expire."""
    ban_growth: float = Field(4, ge=1, le=1000)
    """Each further ban lasts this many times longer, up to a year."""
    thumbnails: bool = True
    """Store thumbnails of the queries that added evidence, for the dashboard."""
    exhibit_hours: float = Field(7 * 24, gt=0, le=24 * 365)
    """How long those are kept, and the fingerprints that link accounts into campaigns."""
    audit_days: float = Field(365, gt=0, le=36_500)
    """How long the audit log keeps an entry."""
    webhook_url: Secret[HttpUrl] | None = None
    """Receives an event for every ban and unban."""
    webhook_secret: Token | None = None
    """Signs the webhook."""

    paper_input_size: int = Field(32, ge=16, le=512)
    """The side of the image that `train-encoder` builds the paper's network for."""
    paper_encoder: UserPath | None = None
    """The paper's encoder. Unset, paper-encoder.safetensors in the data directory."""
    paper_rho: float | None = Field(None, gt=0, allow_inf_nan=False)
    """Overrides the rho that `calibrate` stored."""

    signup: Literal["closed", "open"] = "closed"
    """`open` lets anyone create an account."""
    signups_per_hour: int = Field(10, ge=1)
    """Sign-ups allowed per client address."""
    end_users_per_hour: int = Field(10_000, ge=1)
    """New end users that one account may name."""
    trusted_proxies: str = ""
    """Comma-separated addresses, networks or host names whose X-Forwarded-For is trusted."""
    default_max_top_k: int = Field(5, ge=1, le=1_000_000)
    """Scores that a new account may ask for."""
    rate_limit: RateLimit = UNLIMITED
    """Images that an account may send in a short period, unless it has a limit of its own."""
    quota: RateLimit = UNLIMITED
    """The same for a long period."""

    max_body_mb: int = Field(100, ge=1)
    """The largest request body."""
    max_megapixels: float = Field(120, gt=0, allow_inf_nan=False)
    """The largest image."""
    max_decode_seconds: float = Field(8, gt=0, le=3600)
    """CPU time that decoding one file may take."""
    max_batch: int = Field(64, ge=1)
    """The most images in one request."""
    max_pending: int = Field(128, ge=1)
    """Requests admitted at once, of which one account may have 80%. The next gets 503."""
    max_buffered_mb: int = Field(1024, ge=1)
    """Memory for all requests: bodies, parsing and decoding. At least two of the largest bodies."""
    body_timeout_seconds: float = Field(120, gt=0, allow_inf_nan=False)
    """How long a request body may take to arrive."""
    stall_seconds: float = Field(10, gt=0, allow_inf_nan=False)
    """How long a request's headers may take, and how long its body may pause."""

    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """`info` logs each request."""
    drain_seconds: int = Field(2, ge=0, le=3600)
    """How long the server keeps accepting requests after SIGTERM, while it reports not ready."""

    @field_validator("webhook_secret")
    @classmethod
    def _require_webhook_secret(cls, secret: Token | None, info: ValidationInfo) -> Token | None:
        if info.data.get("webhook_url") and not secret:
            raise ValueError("`webhook_url` requires a secret to sign its events")
        return secret

    @field_validator("upstream_url")
    @classmethod
    def _validate_upstream_url(cls, url: Secret[HttpUrl] | None) -> Secret[HttpUrl] | None:
        path = url.get_secret_value().path or "" if url else None
        if path is not None and not re.search(r"/v2/models/[^/]+(/versions/[^/]+)?/?$", path):
            raise ValueError("must end in /v2/models/NAME or /v2/models/NAME/versions/VERSION")
        return url

    @field_validator("trusted_proxies")
    @classmethod
    def _validate_trusted_proxies(cls, text: str) -> str:
        for entry in filter(None, map(str.strip, text.split(","))):
            is_host_name = re.fullmatch(r"[\w.-]*[A-Za-z][\w.-]*", entry)
            if not is_host_name and text.strip() != "*":
                ipaddress.ip_network(entry, strict=False)
        return text

    @field_validator("precision")
    @classmethod
    def _validate_precision(cls, precision: str, info: ValidationInfo) -> str:
        if precision != "exact" and info.data.get("upstream_url"):
            raise ValueError("must be `exact` with `upstream_url`, whose server sets the precision")
        return precision

    @field_validator("check_only")
    @classmethod
    def _validate_check_only(cls, check_only: bool, info: ValidationInfo) -> bool:
        if check_only and not info.data.get("gateway_token"):
            raise ValueError(f"/v1/check needs {PREFIX}GATEWAY_TOKEN")
        if check_only and info.data.get("upstream_url"):
            raise ValueError(
                f"a check-only server loads no classifier, so unset {PREFIX}UPSTREAM_URL"
            )
        return check_only

    def requires_history(self, mode: Mode) -> bool:
        """Whether queries in this mode fail while the history store is unavailable."""
        return mode == "enforce" and not self.fail_open

    @property
    def memory_budget_bytes(self) -> int:
        return max(self.max_buffered_mb, 2 * self.max_body_mb) * MIB

    @property
    def paper_encoder_path(self) -> Path:
        return self.paper_encoder or self.data_dir / "paper-encoder.safetensors"

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings


def load_settings() -> Settings:
    """Read the variables, PROBEWALL_SECRETS_DIR and PROBEWALL_CONFIG, or raise SetupError."""
    path = os.environ.get(CONFIG_VARIABLE)
    try:
        values = tomllib.loads(read_text(Path(path))) if path else {}
    except (OSError, ValueError) as error:
        raise SetupError(f"Cannot read the settings file {path}: {error}") from error
    if unknown := values.keys() - Settings.model_fields.keys():
        raise SetupError(f"Unknown setting in {path}: {', '.join(sorted(unknown))}")

    # Only a warning, since Kubernetes sets PROBEWALL_PORT and more for a service of that name.
    known = {PREFIX + name.upper() for name in Settings.model_fields}
    known |= {CONFIG_VARIABLE, SECRETS_VARIABLE}
    for variable in os.environ:
        if variable.startswith(PREFIX) and variable.upper() not in known:
            logging.getLogger(__name__).warning("%s is not a setting, and is ignored.", variable)

    if secrets_directory := os.environ.get(SECRETS_VARIABLE):
        values |= _read_secret_files(Path(secrets_directory))
    try:
        return Settings(**values)
    except ValidationError as error:
        # The value is left out, as it may be a secret.
        problems = [(str(problem["loc"][0]), problem["msg"]) for problem in error.errors()]
        lines = [
            f"Bad setting {name} ({PREFIX}{name.upper()}): {cause}" for name, cause in problems
        ]
        raise SetupError("\n".join(lines)) from None


def _read_secret_files(directory: Path) -> dict[str, str]:
    if not directory.is_dir():
        raise SetupError(f"{SECRETS_VARIABLE}: {directory} is not a directory.")
    files = {path.name.upper(): path for path in directory.iterdir() if path.is_file()}
    return {
        name: read_text(path).strip()
        for name in Settings.model_fields
        if (path := files.get(PREFIX + name.upper()))
    }
