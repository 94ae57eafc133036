import json

from tests.support.processes import wait_until
from tests.support.service_client import run_command


def is_key_valid(service, key):
    return service.call("GET", "/v1/model", key).status_code == 200


def test_rotation_expires_old_keys_after_the_grace_period(service):
    account_id, first_key = service.create_account()
    second_key_info = service.call_admin(
        "POST", f"/accounts/{account_id}/keys", json={"grace_seconds": 3600}
    ).json()
    assert is_key_valid(service, first_key)
    assert is_key_valid(service, second_key_info["api_key"])

    third_key_info = service.call_admin(
        "POST", f"/accounts/{account_id}/keys", json={"grace_seconds": 1}
    ).json()
    wait_until(lambda: not is_key_valid(service, second_key_info["api_key"]))
    assert not is_key_valid(service, first_key)

    service.call_admin("POST", f"/accounts/{account_id}/keys", json={"grace_seconds": 3600})
    assert not is_key_valid(service, first_key)
    assert is_key_valid(service, third_key_info["api_key"])
    response = service.call_admin("GET", f"/accounts/{account_id}/keys")
    assert [key["expires_at"] is None for key in response.json()["items"]] == [True] + [False] * 3
    assert third_key_info["api_key"] not in response.text


def test_key_is_revoked_only_through_its_own_account(service):
    (account_id, key), (other_id, _) = service.create_account(), service.create_account()
    [key_info] = service.call_admin("GET", f"/accounts/{account_id}/keys").json()["items"]
    response = service.call_admin("DELETE", f"/accounts/{other_id}/keys/{key_info['id']}")
    assert (response.json()["code"], is_key_valid(service, key)) == ("key_not_found", True)
    assert (
        service.call_admin("DELETE", f"/accounts/{account_id}/keys/{key_info['id']}").status_code
        == 204
    )
    assert not is_key_valid(service, key)


def test_cli_rotates_and_revokes_keys(service):
    account_id, old_key = service.create_account()

    def run_keys_command(*arguments):
        return run_command("service", "keys", *arguments, **service.settings).stdout

    new_key = run_keys_command("rotate", account_id).strip()
    assert (is_key_valid(service, old_key), is_key_valid(service, new_key)) == (False, True)
    run_keys_command(
        "revoke", account_id, json.loads(run_keys_command("list", account_id, "--json"))[0]["id"]
    )
    assert not is_key_valid(service, new_key)
