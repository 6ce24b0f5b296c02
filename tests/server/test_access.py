import re
from uuid import uuid4

import pytest
from fastapi.routing import iter_route_contexts
from sqlalchemy import select

from gpuboard.store import tables
from gpuboard.store.tokens import create_first_reader, revoke_token
from tests.server.support import error_of
from tests.support.runs import make_run
from tests.support.server import Service, bearer
from tests.support.verifications import NAME, SM_COUNT, make_verification

# Routes that show nothing of the lab. Whatever is not listed here must be guarded.
OPEN = {"/healthz", "/sign-in", "/sign-out", "/static/{name}", "/openapi.json", "/docs"}
OPEN |= {"/docs/oauth2-redirect", "/docs/static"}
FOR_SUBMITTERS = {("POST", "/api/v1/runs"), ("POST", "/api/v1/imports"), ("GET", "/add"), ("POST", "/add")}
ADMINS_LISTS = {"/api/v1/tokens", "/api/v1/prices", "/api/v1/matches"}


def allowed_scopes(method, path, public):
    if path in ("/api/v1/token", "/api/v1/baseline"):
        return {"submit", "read", "admin"}
    if (method, path) in FOR_SUBMITTERS:
        return {"submit", "admin"}
    if method != "GET" or path in ADMINS_LISTS:
        return {"admin"}
    return {"nobody", "revoked", "submit", "read", "admin"} if public else {"read", "admin"}


def is_refusal(response):
    return response.status_code in (401, 403) or response.headers.get("location", "").startswith("/sign-in")


@pytest.mark.parametrize("public", [False, True])
def test_every_route_has_its_guard(tmp_path, public):
    with Service(f"sqlite:///{tmp_path}/lab.db", public=public) as service:
        callers = {scope: bearer(service.token(scope)) for scope in ("submit", "read", "admin")}
        callers |= {"nobody": {}, "revoked": bearer(service.token("admin", "old"))}
        revoke_token(service.store, "old")
        session = service.anonymous.post("/sign-in", data={"token": service.token("submit"), "next": "/add"})
        service.anonymous.cookies.clear()
        cookie = session.headers["set-cookie"].partition(";")[0]
        callers["submit's session"] = {"Cookie": cookie, "Sec-Fetch-Site": "same-origin"}
        routes = [route for route in iter_route_contexts(service.app.routes) if route.path not in OPEN]
        assert len(routes) > 35
        for route in routes:
            url = re.sub(r"\{[^}]*\}", str(uuid4()), route.path)
            for method in route.methods:
                answers = {
                    who: service.anonymous.request(method, url, headers=callers[who]) for who in callers
                }
                passed = {who for who, response in answers.items() if not is_refusal(response)}
                allowed = allowed_scopes(method, route.path, public)
                allowed |= {"submit's session"} if "submit" in allowed else set()
                assert passed == allowed, (method, route.path)


def test_no_answer_to_a_submitter_or_a_stranger_names_anything_of_the_lab(service):
    run = service.post(*make_verification({}, machine="zq-node"), make_run(name="Zq 9", machine="zq-desk"))
    secret = service.token("submit")
    session = service.anonymous.post("/sign-in", data={"token": secret, "next": "/add"})
    service.anonymous.cookies.clear()
    cookie = {"Cookie": session.headers["set-cookie"].partition(";")[0]}
    for route in iter_route_contexts(service.app.routes):
        # A near miss, which would bring a reader the right name as a suggestion.
        url = re.sub(r"\{[^}]*\}", "q-node", route.path.replace("{run_id}", run["id"]))
        query = {"name": NAME, "sm_count": SM_COUNT} if url.endswith("baseline") else {}
        for headers in (bearer(secret), cookie, {}):
            answer = service.anonymous.get(url, headers=headers, params=query)
            assert "zq" not in answer.text.lower(), url


def test_a_reader_who_may_not_add_results_is_led_to_sign_in_for_that_page(service):
    browser = service.anonymous
    browser.post("/sign-in", data={"token": service.token("read")})
    [form] = re.findall(r'href="(/sign-in[^"]*)"', browser.get("/add").text)
    assert 'name="next" value="/add"' in browser.get(form).text


def test_a_token_is_stored_hashed_and_knows_its_scope(any_service):
    secret = any_service.token("submit", "lab-07")
    answer = any_service.anonymous.get("/api/v1/token", headers=bearer(secret))
    assert answer.json() == {"name": "lab-07", "scope": "submit"}
    with any_service.store.database.read() as db:
        assert secret[4:] not in str(db.execute(select(tables.tokens)).all())
    refused = any_service.anonymous.post("/api/v1/runs", json=make_run(), headers=bearer(secret + "0"))
    assert "token create" in error_of(refused, 401)["message"]
    assert refused.headers["WWW-Authenticate"] == "Bearer"


def test_a_browser_signs_in_returns_to_its_page_and_is_out_when_the_token_is_revoked(service):
    browser = service.anonymous
    form = browser.get("/machines?q=lab").headers["location"]
    assert form == "/sign-in?next=%2Fmachines%3Fq%3Dlab"
    assert 'name="token"' in browser.get(form).text
    assert browser.post("/sign-in", data={"token": "wrong"}).status_code == 401
    assert browser.post("/sign-in", data={"token": service.token("submit")}).status_code == 403

    pasted = f" {service.token('read', 'me')}\n"
    signed_in = browser.post("/sign-in", data={"token": pasted, "next": "/machines?q=lab"})
    assert signed_in.headers["location"] == "/machines?q=lab"
    assert "HttpOnly" in signed_in.headers["set-cookie"]
    assert browser.get("/machines").status_code == browser.get("/api/v1/runs").status_code == 200
    revoke_token(service.store, "me")
    assert browser.get("/machines").status_code == 303


def test_a_sign_in_link_stays_on_the_site_and_signing_out_ends_it(service):
    for elsewhere in ("https://other.invalid", "//other.invalid", "/\\other.invalid"):
        link = service.anonymous.get("/sign-in", params={"token": service.token("read"), "next": elsewhere})
        assert link.headers["location"] == "/"
    assert service.anonymous.get("/").status_code == 200
    service.anonymous.post("/sign-out")
    assert service.anonymous.get("/").status_code == 303


def test_the_cookie_vouches_for_a_write_only_from_the_sites_own_pages(service):
    url = f"/api/v1/runs/{service.post(make_run())['id']}/retract"
    service.anonymous.get("/sign-in", params={"token": service.token("admin")})
    for headers in ({}, {"Origin": "http://127.0.0.1:81"}, {"Sec-Fetch-Site": "same-site"}):
        error_of(service.anonymous.post(url, headers=headers), 401)
    for headers in ({"Origin": "http://127.0.0.1"}, {"Sec-Fetch-Site": "same-origin"}):
        assert service.anonymous.post(url, headers=headers).status_code == 200


def test_a_browser_may_keep_the_assets_and_nothing_else(service):
    for path in ("/machines", "/api/v1/tokens", "/api/v1/results?format=csv", "/sign-in", "/no-such-page"):
        assert service.client.get(path).headers["Cache-Control"] == "no-store"
    assert "immutable" in service.client.get("/static/base.css").headers["Cache-Control"]


def test_the_header_offers_sign_out_on_every_page_until_the_token_is_revoked(service):
    browser = service.anonymous
    browser.post("/sign-in", data={"token": service.token("read", "<i>me")})
    assert all("&lt;i&gt;me" in browser.get(path).text for path in ("/", "/sign-in", "/cards/none"))
    assert "Sign out" in browser.get("/no-such-page").text
    revoke_token(service.store, "<i>me")
    assert "Sign out" not in browser.get("/sign-in").text


def test_no_first_sign_in_link_is_made_once_there_is_a_way_in(service):
    assert create_first_reader(service.store) is None


def test_on_loopback_only_its_own_host_names_are_answered(tmp_path):
    hosts = ["localhost:8000", "[::1]:8000", "LAB.invalid", "other.invalid", "localhost.other.invalid"]
    for listening, expected in (("127.0.0.1", [200, 200, 200, 421, 421]), ("0.0.0.0", [200] * 5)):
        with Service(f"sqlite:///{tmp_path}/lab.db", host=listening, url="https://lab.invalid") as service:
            assert [
                service.client.get("/healthz", headers={"Host": h}).status_code for h in hosts
            ] == expected
            assert service.post(make_run())["url"].startswith("https://lab.invalid/runs/")


def test_an_empty_page_on_the_network_keeps_the_login_prompt_apart(tmp_path):
    with Service(f"sqlite:///{tmp_path}/lab.db", url="https://lab.invalid") as service:
        assert re.findall("<pre><code>(.*?)</code>", service.client.get("/machines").text, re.DOTALL) == [
            "gpuboard token create lab --scope submit",
            "gpuagent login https://lab.invalid",
            "gpuagent submit",
        ]


def test_pages_carry_a_content_security_policy(service):
    for path in ("/", "/sign-in", "/no-such-page"):
        policy = service.client.get(path).headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'self';")
        assert "script-src" not in policy


def test_the_api_docs_load_nothing_from_another_host(service):
    addresses = re.findall(r'(?:src|href)="([^"]+)"', service.anonymous.get("/docs").text)
    assert len(addresses) >= 2
    assert all(url.startswith("/docs/") and service.anonymous.get(url).is_success for url in addresses)
