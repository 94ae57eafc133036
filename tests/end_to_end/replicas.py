"""Three replicas that share one Redis and one PostgreSQL, and a load generator for them."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import cycle

import httpx

from tests.support.images import encode_npy, generate_distinct_images
from tests.support.processes import find_free_port
from tests.support.service_client import run_service

REPLICA_COUNT = 3
BENIGN_BODIES = [encode_npy(image) for image in generate_distinct_images(60)]


class ReplicaSet(ExitStack):
    """Server processes with identical settings. A restarted replica keeps its port."""

    def __init__(self, data_directory, **settings):
        super().__init__()
        self.data_directory = data_directory
        self.settings = {"threads": 1, **settings}
        self.ports = [find_free_port() for _ in range(REPLICA_COUNT)]
        self.replicas = [None] * REPLICA_COUNT

    def start_replicas(self, *indices):
        def start_replica(index):
            replica = run_service(self.data_directory, self.ports[index], **self.settings)
            self.replicas[index] = self.enter_context(replica)

        with ThreadPoolExecutor() as pool:
            list(pool.map(start_replica, indices))


class LoadGenerator:
    """Sends requests round-robin to the replicas in `active_indices`.

    Attributes:
        results: A `(role, replica_index, status)` tuple per request. `status` is None after a
            connection error.
        created_keys: The API keys of the accounts whose creation returned 201.
    """

    def __init__(self, ports):
        self.ports = ports
        self.active_indices = list(range(REPLICA_COUNT))
        self.results = []
        self.created_keys = []
        self.stop_event = threading.Event()

    def get_statuses(self, role):
        return [status for result_role, _, status in self.results if result_role == role]

    def send_requests(self, requests):
        """Send each `(role, path, token, options)` of `requests` until `stop_event` is set."""
        with httpx.Client(timeout=20, trust_env=False) as http:
            for request_index, (role, path, token, options) in enumerate(requests):
                if self.stop_event.is_set():
                    return
                active_indices = self.active_indices  # The test's thread can replace the list.
                replica_index = active_indices[request_index % len(active_indices)]
                url = f"http://127.0.0.1:{self.ports[replica_index]}{path}"
                headers = {"Authorization": f"Bearer {token}"}
                try:
                    response = http.post(url, headers=headers, **options)
                except httpx.NetworkError, httpx.RemoteProtocolError:
                    self.results.append((role, replica_index, None))
                else:
                    self.results.append((role, replica_index, response.status_code))
                    if response.status_code == 201:
                        self.created_keys.append(response.json()["api_key"])
                time.sleep(0.05)


def generate_classify_requests(role, key):
    for body in cycle(BENIGN_BODIES):
        yield role, "/v1/classify", key, {"content": body}


@contextmanager
def run_load(replica_set, request_streams):
    """Send each of `request_streams` from its own thread, and yield the `LoadGenerator`.

    Raises:
        httpx.TimeoutException: On exit, if a request timed out.
    """
    load = LoadGenerator(replica_set.ports)
    with ThreadPoolExecutor(len(request_streams)) as pool:
        futures = [pool.submit(load.send_requests, stream) for stream in request_streams]
        try:
            yield load
        finally:
            load.stop_event.set()
            for future in futures:
                future.result()
