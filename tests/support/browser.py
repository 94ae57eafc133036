"""Launches headless Chromium and logs in to the dashboard."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.processes import require_program


@contextmanager
def chromium():
    executable_path = require_program("chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable_path) as browser,
    ):
        yield browser


def log_in(page, token):
    """Submit `token` to the login form using only keyboard input."""
    page.get_by_label("Admin token").press_sequentially(token)
    with page.expect_navigation():
        page.keyboard.press("Enter")
