import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, log_in
from tests.support.service_client import ADMIN_TOKEN, run_service

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def service(tmp_path_factory):
    with run_service(tmp_path_factory.mktemp("dashboard"), default_max_top_k=1000) as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, service):
    """A logged-in page. A dialog, script error, CSP violation or external request fails a test."""
    errors, request_urls = [], []
    with browser.new_context(base_url=service.url) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: errors.append(dialog))
        page.on(
            "console", lambda message: "Security Policy" in message.text and errors.append(message)
        )
        page.on("request", lambda request: request_urls.append(request.url))
        page.goto("/dashboard")
        log_in(page, ADMIN_TOKEN)
        yield page
    assert not errors
    assert all(url.startswith((service.url, "data:")) for url in request_urls)
