import csv
import re

from playwright.sync_api import expect

from tests.support.browser import log_in
from tests.support.images import encode_npy, load_pixels
from tests.support.service_client import ADMIN_TOKEN, run_command

BENIGN_IMAGE = encode_npy(load_pixels("coffee.png"))
INJECTION_NAMES = [
    '<img src=x onerror=alert(1)>"><script>alert(2)</script>',
    '=HYPERLINK("x","y")',
    "@Émile,",
]


def click_button(page, label):
    with page.expect_navigation():
        page.get_by_role("button", name=label, exact=True).click()


def test_attack_ban_is_listed_shows_its_evidence_and_can_be_lifted(page, service, tmp_path):
    (account_id, key), (_, second_key) = (
        service.create_account(name=name) for name in ("first", "second")
    )
    (keys_path := tmp_path / "keys").write_text(f"{key}\n{second_key}\n")
    options = f"--keys {keys_path} --method paper --mapping order --test-size 4 --out {tmp_path}"
    assert run_command("attack_client", "run", service.url, *options.split()).returncode == 0
    error_body = service.classify(key, BENIGN_IMAGE).json()

    link = page.get_by_role("link", name=error_body["reference"])
    expect(link).to_be_visible()  # The page has not been reloaded.
    expect(page.get_by_role("img", name=re.compile("^Queries over time: [1-9]"))).to_be_visible()
    link.click()
    [ban] = service.list_bans(account_id)
    expect(page.locator(".lead")).to_have_text(ban["reason"])
    assert page.locator("circle").count() == ban["figures"]["hits"]
    difference_images = page.get_by_alt_text("amplified difference")
    expect(difference_images).to_have_count(int(ban["figures"]["hits"]))
    assert (
        difference_images.last.evaluate("image => image.decode().then(() => image.naturalWidth)")
        == 96
    )
    expect(page.get_by_role("link", name="second")).to_be_visible()

    page.get_by_label("Note").first.fill("Our own test.")
    click_button(page, "Lift the ban")
    expect(page.get_by_role("heading", level=1)).to_contain_text("lifted")
    expect(page.get_by_text("Our own test.")).to_be_visible()
    assert service.classify(key, BENIGN_IMAGE).is_success

    page.goto("/dashboard/audit")
    page.get_by_label("Find a ban").fill(error_body["error"])
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"/dashboard/bans/{ban['reference']}")


def test_names_and_notes_are_escaped_in_html_and_csv(page, service):
    page.set_viewport_size({"width": 360, "height": 700})
    for name in [*INJECTION_NAMES, "x" * 200]:
        account_id, _ = service.create_account(name=name)
        ban = service.call_admin("POST", f"/accounts/{account_id}/ban", json={"note": name}).json()
        list_paths = ("", "/accounts", "/bans", "/audit")
        for path in (*list_paths, f"/accounts/{account_id}", f"/bans/{ban['reference']}"):
            page.goto(f"/dashboard{path}")
            assert name in page.locator("main").inner_text()
            assert page.locator("main img, main script").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth") == 360
    for path, columns in (
        ("accounts", ["name"]),
        ("bans", ["account_name", "reason"]),
        ("audit", ["note"]),
    ):
        page.goto(f"/dashboard/{path}")
        with page.expect_download() as download:
            page.get_by_role("link", name="Export CSV").click()
        with download.value.path().open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
        for column in columns:
            assert {INJECTION_NAMES[0], f"'{INJECTION_NAMES[1]}", f"'{INJECTION_NAMES[2]}"} <= {
                row[column] for row in rows
            }


def test_account_forms_create_rotate_update_ban_and_allowlist(page, service):
    page.goto("/dashboard/accounts?q=nobody")
    page.get_by_text("Create an account").click()
    page.get_by_label("Name").fill("created")
    click_button(page, "Create")
    old_key = page.locator("#key").inner_text()
    click_button(page, "Issue a new key")
    key = page.locator("#key").inner_text()
    page.reload()
    assert [service.classify(api_key, BENIGN_IMAGE).status_code for api_key in (old_key, key)] == [
        401,
        200,
    ]

    page.get_by_label("Maximum scores").fill("2")
    page.get_by_label("Rate limit").fill("invalid")
    click_button(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("20/second")
    expect(page.get_by_label("Maximum scores")).to_have_value("2")
    page.get_by_label("Rate limit").fill("")
    click_button(page, "Save")
    assert len(service.classify(key, BENIGN_IMAGE).json()["predictions"]) == 2

    page.get_by_text("Ban this account").click()
    click_button(page, "Ban")
    assert service.classify(key, BENIGN_IMAGE).status_code == 403
    page.locator("summary", has_text="Allowlist").click()
    click_button(page, "Allowlist")
    assert service.classify(key, BENIGN_IMAGE).is_success


def test_pagination_keeps_the_search_query(page, service):
    for index in range(52):
        service.create_account(name=f"paged & {index}")
    page.get_by_label("Find a ban").fill("PAGED &")
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(50)
    page.get_by_role("link", name="Older").click()
    expect(page.locator("tbody bdi")).to_have_text(["paged & 1", "paged & 0"])


def test_mode_form_switches_the_mode(page, service):
    for mode in ("shadow", "enforce"):
        page.get_by_role("radio", name=re.compile(f"^{mode}")).check()
        click_button(page, "Switch")
        assert service.call_admin("GET", "/mode").json() == {"mode": mode}


def test_logout_invalidates_the_session_and_login_redirects_to_the_requested_page(page, service):
    [cookie] = page.context.cookies()
    assert cookie["httpOnly"]
    click_button(page, "Log out")
    page.context.add_cookies([cookie])
    page.goto("/dashboard/bans?state=all")
    log_in(page, "wrong")
    expect(page.get_by_role("alert")).to_have_text("Invalid admin token.")
    log_in(page, ADMIN_TOKEN)
    expect(page).to_have_url("/dashboard/bans?state=all")
