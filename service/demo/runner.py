"""Manages the lifecycle of the demo's server and temporary data directory."""

import shlex
import shutil
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from service.demo.scenario import run_scenario
from service.demo.server import run_server_process
from service.errors import SetupError
from service.settings import ADMIN_TOKEN_FILE

_MODEL = "mobilenetv3_small_100.lamb_in1k"


def run_demo(port: int, keep_serving: bool, program_name: str) -> None:
    """Start a temporary server, run the scenario, and print how to open the dashboard.

    Args:
        port: 0 selects a free port.
        keep_serving: Serve until interrupted, and then delete the data directory. If false, stop
            the server and keep the directory.
        program_name: The command that runs probewall, for the printed instructions.

    Raises:
        SetupError: A child process fails, a benign query fails, or no account is banned.
    """
    data_directory = Path(tempfile.mkdtemp(prefix="probewall-demo-"))
    settings = {
        "model": _MODEL,
        "data_dir": data_directory,
        "signup": "open",
        "signups_per_hour": 10_000,
        "default_max_top_k": 1000,
    }
    print(f"Starting a server for {_MODEL}, with open sign-up and all scores.", flush=True)
    with ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, data_directory)
        with run_server_process(settings, data_directory / "server.log", port) as server:
            admin_token = (data_directory / ADMIN_TOKEN_FILE).read_text().strip()
            if not run_scenario(server.url, admin_token, data_directory / "attack"):
                raise SetupError("The demo failed: a benign query failed or no account was banned.")
            if keep_serving:
                print(f"\nSee the bans at {server.url}/dashboard, until Ctrl-C.")
                print(f"Log in with {admin_token}", flush=True)
                with suppress(KeyboardInterrupt):
                    server.process.wait()
                return
        cleanup.pop_all()
    variables = f"PROBEWALL_MODEL={_MODEL} PROBEWALL_DATA_DIR={shlex.quote(str(data_directory))}"
    print(
        f"\nTo see the bans, run this, and open http://127.0.0.1:8000/dashboard\n"
        f"  {variables} {program_name} serve\nLog in with {admin_token}"
    )
