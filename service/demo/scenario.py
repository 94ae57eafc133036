"""Runs benign clients and two attackers against one server, and prints the results."""

import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np

from service.demo.benign_traffic import generate_photo_crops, generate_video_frames
from service.errors import SetupError

ATTACKER_ACCOUNTS = 12
_PAPER_OPTIONS = "--method paper --mapping order --test-size 20"
_SEARCH_OPTIONS = "--scores 5 --max-queries 2400 --test-size 150"
_MIN_BENIGN_QUERIES, _MAX_BENIGN_QUERIES = 150, 2000
_BENIGN_CLIENTS = {"Photo customer": generate_photo_crops, "Video customer": generate_video_frames}


def run_scenario(url: str, admin_token: str, output_directory: Path) -> bool:
    """Return whether every benign query succeeded and at least one account was banned.

    Args:
        output_directory: Receives the attack client's reports.

    Raises:
        SetupError: The attack client exits with a nonzero status.
    """
    print("\nAttacker 1 reprograms the model for digits, with the paper's probes.", flush=True)
    with (
        _create_client(f"{url}/admin/v1", admin_token) as admin,
        ThreadPoolExecutor() as executor,
        _start_attack(url, _PAPER_OPTIONS, output_directory / "paper") as attacker,
    ):
        accounts = {
            name: admin.post("/accounts", json={"name": name}).json() for name in _BENIGN_CLIENTS
        }
        futures = {
            name: executor.submit(
                _send_benign_queries,
                url,
                accounts[name]["api_key"],
                generate_images(np.random.default_rng(0)),
                lambda: attacker.poll() is None,
            )
            for name, generate_images in _BENIGN_CLIENTS.items()
        }
        _wait_for_attack(attacker)

        bans = admin.get("/bans").json()["items"]
        print(f"\nBans: {len(bans)}." + (f" The first: {bans[-1]['reason']}\n" if bans else ""))
        all_succeeded = True
        for name, future in futures.items():
            counts = future.result()
            status = admin.get(f"/accounts/{accounts[name]['id']}").json()["status"]
            print(f"{name}: {counts['succeeded']} of {counts['sent']} queries answered; {status}.")
            all_succeeded &= counts["succeeded"] == counts["sent"]
    print("\nAttacker 2 searches for programs, with five scores and no small probes.", flush=True)
    with _start_attack(url, _SEARCH_OPTIONS, output_directory / "search") as attacker:
        _wait_for_attack(attacker)
    return all_succeeded and bool(bans)


def _start_attack(url: str, options: str, output_directory: Path) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", "-m", "attack_client", "run", url, *options.split()]
    return subprocess.Popen(
        [*command, f"--max-accounts={ATTACKER_ACCOUNTS}", f"--out={output_directory}"]
    )


def _wait_for_attack(attacker: subprocess.Popen[bytes]) -> None:
    if exit_status := attacker.wait():
        raise SetupError(f"The attack client exited with status {exit_status}.")


def _send_benign_queries(
    url: str, api_key: str, images: Iterator[bytes], is_attack_running: Callable[[], bool]
) -> Counter[str]:
    counts = Counter[str]()
    with _create_client(url, api_key) as client:
        while counts["sent"] < (
            _MAX_BENIGN_QUERIES if is_attack_running() else _MIN_BENIGN_QUERIES
        ):
            response = client.post("/v1/classify", content=next(images))
            counts.update(sent=1, succeeded=response.is_success)
    return counts


def _create_client(base_url: str, token: str) -> httpx.Client:
    headers = {"Authorization": f"Bearer {token}"}
    return httpx.Client(base_url=base_url, headers=headers, timeout=60, trust_env=False)
