"""Startup behavior of the server: downloads, imports, listeners and device selection."""

import socket
import subprocess
import sys
from http.server import BaseHTTPRequestHandler

import pytest
import torch

from defense.runtime.devices import resolve_device
from service.cli.serve import open_listener
from service.demo.server import build_environment, run_server_process
from service.errors import SetupError
from tests.support.processes import run_mock_server


class NotFoundHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_error(404)


@pytest.mark.parametrize("timeout", ["10", "1" + "0" * 30], ids=["not-found", "overflow"])
def test_failed_download_exits_with_a_message_and_no_traceback(tmp_path, timeout):
    with run_mock_server(NotFoundHandler) as hub:
        environment = build_environment({"data_dir": tmp_path}) | {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_ETAG_TIMEOUT": timeout,
        }
        arguments = [sys.executable, "-m", "service", "serve", "--port", "0"]
        result = subprocess.run(arguments, env=environment, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("Cannot download or load the weights of resnet50")
    assert "Traceback" not in result.stderr


def test_demo_server_ignores_a_service_py_in_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "service.py").write_text("raise SystemExit('the wrong module')")
    monkeypatch.chdir(tmp_path)
    with (
        pytest.raises(SetupError, match="Bad setting mode"),
        run_server_process({"mode": "invalid"}, tmp_path / "log"),
    ):
        pass


def test_ipv6_wildcard_listener_accepts_ipv4():
    if not socket.has_dualstack_ipv6():
        pytest.skip("this kernel has no dual-stack sockets")
    with open_listener("::", 0) as listener:
        socket.create_connection(("127.0.0.1", port := listener.getsockname()[1])).close()
        connection, _ = listener.accept()
        with connection:
            assert connection.getsockname()[:2] == ("::ffff:127.0.0.1", port)


@pytest.mark.skipif(torch.cuda.is_available(), reason="a working GPU runs the test kernel")
def test_gpu_that_cannot_run_a_kernel_is_not_selected(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert resolve_device("auto") == torch.device("cpu")
    with pytest.raises(ValueError, match="cannot run on cuda"):
        resolve_device("cuda")
