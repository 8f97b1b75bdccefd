"""The console in Chromium."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, ConsoleMessage, Locator, Page, expect, sync_playwright

from .product import Product

PATIENCE_MS = 20_000


@contextmanager
def chromium() -> Iterator[Browser]:
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    assert path, "install Chromium, or name it in CHROMIUM"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        # Chromium's own sandbox does not work as root.
        yield playwright.chromium.launch(executable_path=path, chromium_sandbox=os.geteuid() != 0)


class Console:
    """A tab with the console in it. It notes all that should never happen there."""

    def __init__(self, page: Page, product: Product) -> None:
        self.page, self.product = page, product
        self.faults: list[str] = []
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", self._note_message)
        page.context.on("request", lambda request: self._note_request(request.url))

    def _note_message(self, message: ConsoleMessage) -> None:
        # A refusal by the API is the page's to show. A breach of its content policy is a fault.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)

    def _note_request(self, url: str) -> None:
        if not url.removeprefix("blob:").startswith((f"{self.product.url}/", "data:")):
            self.faults.append(f"a request to {url}")

    def visit(self, path: str) -> None:
        self.page.goto(f"{self.product.url}/console{path}")

    def sign_in(self, path: str, key: str | None = None) -> None:
        self.visit(path)
        self.page.get_by_label("API key").fill(key or self.product.key)
        self.click("Sign in")

    def open(self, path: str) -> None:
        self.sign_in(path)
        expect(self.page.get_by_role("banner")).to_be_visible()

    def click(self, button: str) -> None:
        self.page.get_by_role("button", name=button, exact=True).click()

    def follow(self, link: str) -> None:
        self.page.get_by_role("main").get_by_role("link", name=link).first.click()

    def fill(self, fields: dict[str, str]) -> None:
        for label, text in fields.items():
            self.page.get_by_label(label, exact=True).fill(text)

    def confirm(self, button: str) -> None:
        """Submits the open dialog, and waits until it has been taken."""
        dialog = self.page.get_by_role("dialog")
        dialog.get_by_role("button", name=button, exact=True).click()
        expect(dialog).to_be_hidden()

    def refuses(self, label: str, text: str) -> None:
        """The field with this label has the focus, and this error beside it."""
        field = self.page.get_by_label(label, exact=True)
        expect(field.locator("..").get_by_role("alert")).to_contain_text(text)
        expect(field).to_be_focused()

    def lose_reply(self, path: str) -> None:
        """The next write to this path of the API takes effect, and its reply never comes."""
        # Playwright's own routes would send an upload without its file.
        script = """path => {
            const real = fetch;
            window.fetch = async (url, options) => {
                const reply = await real(url, options);
                if (url !== path || !options.method) return reply;
                window.fetch = real;
                throw new TypeError("Failed to fetch");
            };
        }"""
        self.page.evaluate(script, f"/v1{path}")

    @property
    def storage(self) -> str:
        return str(self.page.evaluate("JSON.stringify([sessionStorage, localStorage])"))

    def say(self, text: str) -> None:
        self.fill({"Message": text})
        self.click("Send")

    def inspect(self, text: str) -> Locator:
        """Opens the event of the transcript's row that has this text."""
        self.rows.filter(has_text=text).get_by_role("button", name="Inspect event").click()
        return self.page.get_by_role("complementary", name="Event")

    def region(self, name: str) -> Locator:
        return self.page.get_by_role("region", name=name, exact=True)

    def shows(self, *texts: str) -> None:
        for text in texts:
            expect(self.page.get_by_role("main")).to_contain_text(text)

    @property
    def rows(self) -> Locator:
        return self.region("Transcript").get_by_role("article")
