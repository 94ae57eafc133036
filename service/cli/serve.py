"""`probewall serve`."""

import atexit
import gc
import json
import logging
import os
import shlex
import shutil
import signal
import socket
import sys
from pathlib import Path
from typing import Annotated

import typer

from service.errors import SetupError
from service.observability import json_logging
from service.schemas.admin_requests import AccountListQuery
from service.schemas.policy import Mode
from service.settings import ADMIN_TOKEN_FILE, CONFIG_VARIABLE, PREFIX, Settings, load_settings


def serve_api(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free port.")] = 8000,
) -> None:
    """Run the protected API."""
    settings = load_settings()
    json_logging.configure_logging(settings.log_level)
    # uvicorn raises the signal again once it has drained.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))

    # Start-up creates a million long-lived objects, which the collector would scan repeatedly.
    gc.disable()
    from service.api import server
    from service.container import ServiceContainer

    container = ServiceContainer(settings)
    gc.collect()
    gc.freeze()
    atexit.register(gc.unfreeze)  # Or extensions report the frozen objects as leaks, in the log.
    gc.enable()
    listener = open_listener(host, port)
    client_host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    url_host = f"[{client_host}]" if ":" in client_host else client_host
    url = f"http://{url_host}:{listener.getsockname()[1]}"
    admin, classifier = container.api_admin, container.classifier
    engine = f"{settings.precision}, {classifier.engine.name}" if classifier else "check only"
    if classifier and classifier.layers:
        engine += f", behind {classifier.layers.name}"
    has_no_accounts = not admin.accounts.list_page(AccountListQuery(limit=1)).items
    print(
        _format_banner(settings, url, engine, admin.system.get_mode().mode, has_no_accounts),
        flush=True,
    )
    try:
        server.run_server(container, listener)
    finally:
        _report_unwritten_usage(container.usage_meter.get_unwritten_rows())


def open_listener(host: str, port: int) -> socket.socket:
    """An IPv6 listener is dual-stack, so that `::` accepts IPv4 too."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    dualstack = family == socket.AF_INET6 and socket.has_dualstack_ipv6()
    try:
        return socket.create_server(
            (host, port), family=family, backlog=2048, dualstack_ipv6=dualstack
        )
    except OSError as error:
        raise SetupError(f"Cannot listen on {host} port {port}: {error.strerror}") from error


def _report_unwritten_usage(rows: list[dict[str, object]]) -> None:
    """Log the counts so that they can still be billed, and exit with status 1."""
    if rows:
        message = "The database did not accept these usage counts before shutdown: %s"
        logging.getLogger(__name__).error(message, json.dumps(rows))
        sys.exit(1)


def _format_banner(
    settings: Settings, url: str, engine: str, mode: Mode, has_no_accounts: bool
) -> str:
    token_path = settings.data_dir / ADMIN_TOKEN_FILE
    lines = [
        f"probewall is serving at {url} (dashboard: {url}/dashboard, API: {url}/docs)",
        f"  model {settings.model} ({engine}), profile {settings.profile}, mode {mode}",
    ]
    if not settings.admin_token and token_path.exists():
        lines.append(f"  admin token: {token_path}")
    if not has_no_accounts:
        return "\n".join(lines)
    from service.demo.benign_traffic import get_sample_photo_path

    photo = f"--data-binary @{shlex.quote(str(get_sample_photo_path()))}"
    if settings.check_only:
        lines += [
            "",
            "Check a photo, in another terminal:",
            f'  curl -H "Authorization: Bearer ${PREFIX}GATEWAY_TOKEN" '
            f'-H "X-Probewall-Account: me" {photo} {url}/v1/check',
        ]
    else:
        lines += [
            "",
            "Get a key and classify a photo, in another terminal:",
            f"  KEY=$({_format_command(settings)} accounts create me)",
            f'  curl -H "Authorization: Bearer $KEY" {photo} {url}/v1/classify',
        ]
        if settings.database_url:
            lines.append(f"Give that terminal the same {PREFIX}DATABASE_URL.")
    return "\n".join(lines)


def _format_command(settings: Settings) -> str:
    """Return a CLI command prefix that selects this server's data directory."""
    variables = {}
    if config := os.environ.get(CONFIG_VARIABLE):
        variables[CONFIG_VARIABLE] = Path(config).resolve()
    if "data_dir" in settings.model_fields_set:
        variables[f"{PREFIX}DATA_DIR"] = settings.data_dir.resolve()
    return " ".join(
        [*(f"{k}={shlex.quote(str(v))}" for k, v in variables.items()), get_program_command()]
    )


def get_program_command() -> str:
    script = shutil.which("probewall", path=Path(sys.executable).parent)
    return shlex.join([script] if script else [sys.executable, "-P", "-m", "service"])
