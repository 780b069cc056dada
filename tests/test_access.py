"""Tokens, logins, other sites' pages, TLS and the record of activity."""

import base64
import json
import re
import ssl
import urllib.request

from playwright.sync_api import expect

import servers
from console import HOSTILE, Api, browser, photograph
from harness import eventually
from headrace.service.api import all_operations

LOG = {"id": "say", "type": "log", "message": "hello"}


def routes(*kinds):
    chosen = [each for each in all_operations() if each.access in kinds]
    return [(each.method, re.sub(r"\{\w+\}", "1", each.path)) for each in chosen]


def log_in(service, token, **headers):
    return service.request("/api/v1/login", json.dumps({"token": token}).encode(), headers)


def test_every_route_needs_a_token_and_a_reader_changes_nothing(project):
    project.tasks(LOG)
    service = project.serve()
    api = Api(service, project)
    for method, path in routes("read", "try", "change"):
        for wrong in ("", "Bearer ", "Bearer nearly", f"Token {api.token}", "Basic ***"):
            assert api.request(method, path, headers={"Authorization": wrong}).status == 401, path
    for method, path in routes("try", "change"):
        assert api.reader().request(method, path).status == 403, path
    gets = {each.name: each.access for each in all_operations() if each.method == "GET"}
    assert gets == dict.fromkeys(gets, "read") | {"download_stored_file": "try"}
    assert api.reader()("GET", "/main/about")["readOnly"]
    basic = base64.b64encode(f"any:{api.token}".encode()).decode()
    assert api.request("GET", "/about", headers={"Authorization": f"Basic {basic}"}).status == 200
    assert [service.request(each).status for each in ("/metrics", "/healthz")] == [200, 200]

    file = project.root / ".headrace/token"
    assert file.stat().st_mode & 0o077 == 0
    assert project.cli("token").stdout == f"{api.token}\n"
    service.stop()
    assert api.token not in service.log
    assert Api(project.serve(), project).token == api.token


def test_a_cookie_changes_nothing_without_its_csrf_token_or_from_another_site(project):
    project.tasks(LOG)
    service = project.serve()
    token = Api(service, project).token
    assert log_in(service, "wrong").status == 401
    assert log_in(service, token, Origin="http://elsewhere.example").status == 403
    answer = log_in(service, token)
    cookie, *flags = answer.headers["Set-Cookie"].split("; ")
    assert {"HttpOnly", "Secure", "SameSite=Lax"} <= set(flags)
    assert token not in cookie
    own = {"Cookie": cookie, "X-CSRF-Token": json.loads(answer.text)["csrfToken"]}

    def status(method, path, **headers):
        return service.request(f"/api/v1{path}", None, own | headers, method).status

    assert status("POST", "/logout", **{"X-CSRF-Token": ""}) == 401
    assert status("POST", "/logout", Origin="http://127.0.0.1:1") == 403
    assert status("POST", "/logout", **{"Sec-Fetch-Site": "same-site"}) == 403
    assert status("GET", "/about") == 200
    assert status("POST", "/logout", Origin=service.url) == 204
    assert status("GET", "/about") == 401


def test_a_user_is_named_in_the_record_and_loses_access_with_their_entry(project):
    project.tasks(LOG)
    project.env["OPS"] = "short"
    project.write("headrace.yaml", "users:\n  ops: {token: \"{{ secret('OPS') }}\"}\n")
    service = project.serve()
    api = Api(service, project)
    cookie = {"Cookie": log_in(service, "short").headers["Set-Cookie"].partition(";")[0]}
    ((entry,), more) = api("GET", "/activity", user="ops").values()
    assert (entry["action"], entry["address"], more) == ("log_in", "127.0.0.1", None)
    assert 429 in [log_in(service, f"guess{n}").status for n in range(45)]
    assert "could be guessed" in service.log
    assert service.request("/api/v1/about", None, cookie).status == 200
    project.write("headrace.yaml", "users: {}\n")
    eventually(lambda: service.request("/api/v1/about", None, cookie).status == 401)


def test_tls(project):
    project.tasks(LOG)
    authority = servers.Server("unused")
    authority.folder = project.root
    authority.make_certificates()
    project.write("headrace.yaml", "tls: {certFile: server.pem, keyFile: server.key}\n")
    service = project.serve()
    assert service.url.startswith("https://")
    context = ssl.create_default_context(cafile=project.root / "ca.pem")
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    )
    assert opener.open(f"{service.url}/healthz").status == 200


def test_logging_in_and_out_in_a_browser(project):
    project.tasks(LOG)
    api = Api(project.serve(), project)
    with browser() as page:
        answer = page.goto(f"{api.service.url}/activity?user=admin")
        assert "script-src 'self'" in answer.headers["content-security-policy"]
        page.keyboard.type(HOSTILE)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("The token is wrong")
        photograph(page, "login")
        page.get_by_label("Token").fill(api.token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("row", name="admin Log in")).to_be_visible()
        assert page.url.endswith("/activity?user=admin")
        assert page.evaluate("document.cookie") == ""
        photograph(page, "activity")
        page.get_by_role("button", name="Log out").click()
        expect(page.get_by_label("Token")).to_be_visible()
        page.goto(f"{api.service.url}/login?next=//elsewhere.example/")
        page.get_by_label("Token").fill(api.token)
        page.keyboard.press("Enter")
        page.wait_for_url(f"{api.service.url}/flows")
