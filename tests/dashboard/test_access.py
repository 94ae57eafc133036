import re

import httpx
import pytest

from service.api import dashboard
from tests.support.service_client import ADMIN_TOKEN


@pytest.fixture
def client(service):
    with httpx.Client(base_url=service.url, trust_env=False) as client:
        client.post("/dashboard/login", data={"token": ADMIN_TOKEN})
        yield client


def iterate_routes(account_id):
    for module in (dashboard.overview, dashboard.lists, dashboard.accounts, dashboard.bans):
        for route in module.router.routes:
            path = route.path.format(id=account_id, action="ban", reference="any")
            yield next(iter(route.methods)), f"/dashboard{path}"


def test_every_route_redirects_to_login_without_a_session(service):
    account_id, key = service.create_account()
    assert len(list(iterate_routes(account_id))) >= 10
    for method, path in iterate_routes(account_id):
        response = service.call(method, path, key, {"Cookie": f"probewall_login={key}"})
        assert response.headers["Location"].startswith("/dashboard/login")
    assert not service.list_bans(account_id)


def test_post_requires_the_csrf_token_and_the_same_origin(service, client):
    account_id, _ = service.create_account()
    csrf_token = re.search('name="csrf" value="(\\w+)"', client.get("/dashboard").text)[1]
    for path in [path for method, path in iterate_routes(account_id) if method == "POST"]:
        assert client.post(path, data={"csrf": "é" + csrf_token[1:]}).status_code == 403
        cross_origin_headers = {"Sec-Fetch-Site": "same-site"}
        assert (
            client.post(path, data={"csrf": csrf_token}, headers=cross_origin_headers).status_code
            == 403
        )
    assert not service.list_bans(account_id)
    client.post(f"/dashboard/accounts/{account_id}/ban", data={"csrf": csrf_token})
    assert service.list_bans(account_id)


@pytest.mark.parametrize(
    "next_url", ["//example.com", ".example.com", "/../..//example.com", "/\r\nX: y"]
)
def test_login_redirects_only_within_the_dashboard(client, next_url):
    response = client.post("/dashboard/login", data={"token": ADMIN_TOKEN, "next": next_url})
    assert response.next_request.url.path.startswith("/dashboard")
    assert response.next_request.url.host == client.base_url.host


@pytest.mark.parametrize(
    ("path", "expected_status"),
    [
        ("/bans/%00", 404),
        ("/bans?cursor=x", 422),
        ("/accounts?q=%00", 422),
        ("/none", 404),
        ("", 200),
    ],
)
def test_every_page_has_a_content_security_policy(client, path, expected_status):
    response = client.get(f"/dashboard{path}")
    assert response.status_code == expected_status
    assert response.headers["Content-Security-Policy"].startswith("default-src 'none'")


def test_lifting_a_replaced_ban_keeps_the_active_ban(service, client):
    account_id, _ = service.create_account()
    old_ban, new_ban = (
        service.call_admin("POST", f"/accounts/{account_id}/ban").json() for _ in range(2)
    )
    csrf_token = re.search('name="csrf" value="(\\w+)"', client.get("/dashboard").text)[1]
    fields = {"csrf": csrf_token, "from_ban": old_ban["reference"]}
    response = client.post(f"/dashboard/accounts/{account_id}/lift", data=fields)
    assert "no longer active" in response.text
    details = service.call_admin("GET", f"/accounts/{account_id}").json()
    assert details["ban_reference"] == new_ban["reference"]
