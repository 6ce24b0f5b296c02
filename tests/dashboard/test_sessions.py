"""Signing in and out, in a Chromium that keeps its back-forward cache as users' browsers do."""

import pytest
from playwright.sync_api import expect

from gpuboard.store.tokens import revoke_token
from tests.support.runs import make_run
from tests.support.server import Server


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("lab"), public=False) as server:
        server.post(make_run(machine="private-machine"))
        yield server


@pytest.fixture(scope="module")
def chromium(playwright, launch_options):
    kept = ["--disable-back-forward-cache"]
    with playwright.chromium.launch(**launch_options, ignore_default_args=kept) as browser:
        yield browser


@pytest.fixture
def page(chromium):
    with chromium.new_context() as context:
        yield context.new_page()


def sign_in(page, server, name):
    page.goto(f"{server.url}/machines")
    page.get_by_label("Token").fill(server.token("admin", name))
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("banner")).to_contain_text(f"Signed in as {name}")


def sign_out(page):
    page.get_by_role("banner").get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()


def go_back(page):
    # Playwright's own go_back waits for a load, which a page from the cache never reports.
    page.evaluate("history.back()")


def test_back_shows_nothing_private_after_signing_out(lab, page):
    sign_in(page, lab, "ada")
    expect(page.locator("main")).to_contain_text("private-machine")
    page.goto(f"{lab.url}/api/v1/tokens")
    expect(page.locator("body")).to_contain_text("ada")
    page.goto(f"{lab.url}/findings")
    sign_out(page)
    go_back(page)
    expect(page.locator("[name=next]")).to_have_value("/findings")
    go_back(page)
    expect(page.locator("body")).to_contain_text("401")
    go_back(page)
    expect(page.locator("[name=next]")).to_have_value("/machines")
    expect(page.get_by_label("Token")).to_be_empty()


def test_back_shows_nothing_private_after_the_token_is_revoked(lab, page):
    sign_in(page, lab, "lost")
    page.get_by_role("link", name="Findings", exact=True).click()
    page.wait_for_url("**/findings")
    revoke_token(lab.store, "lost")
    go_back(page)
    expect(page.locator("[name=next]")).to_have_value("/machines")


def test_two_servers_on_one_host_keep_their_own_sessions(lab, page, tmp_path):
    with Server(tmp_path, public=False) as other:
        sign_in(page, lab, "first")
        sign_in(page, other, "second")
        sign_out(page)
    page.goto(f"{lab.url}/machines")
    expect(page.get_by_role("banner")).to_contain_text("Signed in as first")


def test_a_long_name_leaves_sign_out_on_the_screen(lab, page):
    sign_in(page, lab, "a-long-name-" * 5)
    for width in (320, 390, 750, 1280):
        page.set_viewport_size({"width": width, "height": 700})
        expect(page.get_by_role("button", name="Sign out")).to_be_in_viewport(ratio=1)
        assert page.get_by_role("banner").evaluate("header => header.scrollWidth") == width
