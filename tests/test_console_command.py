"""`reinsman console`: the console with no server, for one user."""

import stat
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
from playwright.sync_api import expect

from rig import bash, message, say, steps, wait_for
from test_attach import ASK, MODEL, user

__all__ = ["user"]


def test_the_browser_opens_on_the_live_session_and_approves_its_call(browser, model, user):
    model.script = steps(bash("touch made"), say("All done."))
    user.detach(*ASK, "make a file")
    opener, opened = user.project.parent / "browser", user.project.parent / "opened"
    opener.write_text(f'#!/bin/sh\necho "$@" > {opened}.new; mv {opened}.new {opened}\n')
    opener.chmod(0o755)
    console = user.start("console", env={"BROWSER": str(opener)})
    link = console.stdout.readline().strip()
    wait_for(opened.exists, "the browser to be started")
    file = Path(opened.read_text().strip())
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert urlsplit(link).fragment.removeprefix("token=") not in str(file)

    with closing(browser.new_context()) as context:
        page = context.new_page()
        page.goto(file.as_uri(), wait_until="commit")
        page.get_by_role("button", name="Allow", exact=True).click()
        expect(page.get_by_role("main")).to_contain_text("All done.")
        assert (user.project / "made").exists()
        assert "token" not in page.url
        page.reload()
        expect(page.get_by_role("main")).to_contain_text(str(user.project))

        user.run("attach")
        expect(page.get_by_role("main")).to_contain_text("is not live")

        other = context.new_page()
        other.goto(link)
        expect(other.get_by_role("alert")).to_contain_text("This link has been used")
    console.terminate()
    assert console.wait() == 0
    assert not file.exists()


def test_it_lets_in_no_other_site_and_no_api_key_and_runs_no_agent(model, user, product):
    model.script = steps(say("All done."))
    assert user.run("run", *MODEL, "go")[0] == 0
    served, stored_key = product.session(), product.command("keys", "create", "mine").stdout.split()[-1]
    link = urlsplit(user.start("console", "--no-browser").stdout.readline().strip())
    token = {"x-api-key": link.fragment.removeprefix("token=")}
    with httpx2.Client(base_url=f"http://{link.netloc}/v1", verify=False) as http:
        strangers = [{"origin": "http://example.com"}, {"origin": "null"}, {"host": f"example.com:{link.port}"}]
        for stranger in strangers:
            assert http.post("/console/sign_in", headers=token | stranger).status_code == 403
        for wrong in ({}, {"x-api-key": "guess"}, {"x-api-key": stored_key}):
            assert http.post("/console/sign_in", headers=wrong).status_code == 401
            assert http.get("/sessions", headers=wrong).status_code == 401
        assert http.get("/sessions", headers=token).status_code == 401

        key = {"x-api-key": http.post("/console/sign_in", headers=token).json()["key"]}
        assert http.post("/console/sign_in", headers=token).status_code == 401
        assert len(http.get("/sessions", headers=key).json()["data"]) == 2
        assert [http.get("/sessions", headers=key | it).status_code for it in strangers] == [403] * 3
        assert http.delete(f"/sessions/{served.id}", headers=key).status_code == 403
        sent = http.post(f"/sessions/{served.id}/events", json={"events": [message()]}, headers=key)
        assert "is a server's session" in sent.json()["error"]["message"]
