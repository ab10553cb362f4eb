"""A server in a folder of its own, and the browser windows that visit it."""

import json
import os
import subprocess
from pathlib import Path
from typing import Literal

from playwright.sync_api import Browser, ConsoleMessage, Locator, Page, expect

PASSWORD = "correct horse battery"
MARKUP = "<img src=x onerror=alert(1)><b>\"'&amp;"
WIDTHS = {"wide": 1280, "narrow": 390}
SCHEMES: list[Literal["light", "dark"]] = ["light", "dark"]

# What is wrong with a page, whichever it is.
INSPECTION = """() => {
  const named = (one) => one.labels?.length || one.ariaLabel || (!one.matches("input, select, textarea") && one.textContent.trim());
  const ids = [...document.querySelectorAll("[id]")].map((one) => one.id);
  const controls = [...document.querySelectorAll("a, button, input:not([type=hidden]), select, textarea")];
  return [
    ...controls.filter((one) => !named(one)).map((one) => `no label: ${one.outerHTML}`),
    ...ids.filter((id, index) => ids.indexOf(id) !== index).map((id) => `the id ${id} twice`),
    ...[...document.querySelectorAll("b, img[src=x], [style], [onerror]")].map((one) => `markup: ${one.outerHTML}`),
    ...(document.querySelectorAll("h1").length === 1 ? [] : ["not one h1"]),
    ...(document.documentElement.scrollWidth > innerWidth ? ["wider than the window"] : []),
  ];
}"""


class Console:
    def __init__(self, browser: Browser, root: Path) -> None:
        self.browser = browser
        self.folder = root / "project"
        self.folder.mkdir()
        self.variables = {**os.environ, "XDG_CONFIG_HOME": str(root / "config"), "NO_PROXY": "127.0.0.1"}
        self.server: subprocess.Popen[str] | None = None
        self.pages: list[Page] = []
        self.url = ""
        # Errors of the script, breaches of the content security policy, and answers of 500 and above.
        self.faults: list[str] = []

    def write(self, name: str, text: str) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def run(self, *arguments: str, code: int = 0) -> str:
        done = subprocess.run(
            ["transship", *arguments], cwd=self.folder, env=self.variables, capture_output=True, text=True, check=False
        )
        assert done.returncode == code, done.stderr
        return done.stdout

    def serve(self, *command: str) -> Page:
        """Starts the server, and makes the administrator `admin` through its link."""
        arguments = ["transship", *(command or ["serve"]), "--listen", "127.0.0.1:0", "--json"]
        self.server = subprocess.Popen(
            arguments, cwd=self.folder, env=self.variables, stdout=subprocess.PIPE, text=True
        )
        assert self.server.stdout
        ready = json.loads(self.server.stdout.readline())
        self.url = ready["url"]
        page = self.window()
        page.goto(ready["setup"])
        self.look(page, "setup")
        enter(page, "admin")
        return page

    def window(self) -> Page:
        """One that shares no cookie with the others."""
        page = self.browser.new_page(base_url=self.url, viewport={"width": WIDTHS["wide"], "height": 800})
        page.on("console", self.note)
        page.on("pageerror", lambda error: self.faults.append(error.message))
        page.on("response", lambda answer: self.faults.append(answer.url) if answer.status >= 500 else None)
        self.pages.append(page)
        return page

    def sign_in(self, name: str, path: str = "/") -> Page:
        page = self.window()
        page.goto(path)
        enter(page, name)
        return page

    def note(self, message: ConsoleMessage) -> None:
        # Chromium logs each refusal, which a page shows by design.
        if message.type == "error" and "responded with a status of 4" not in message.text:
            self.faults.append(message.text)

    def look(self, page: Page, name: str) -> None:
        """Checks the page, narrow and wide. $TRANSSHIP_TEST_SCREENSHOTS names a folder for pictures of it."""
        pictures = os.environ.get("TRANSSHIP_TEST_SCREENSHOTS")
        page.wait_for_load_state()
        for size, width in reversed(WIDTHS.items()):
            page.set_viewport_size({"width": width, "height": 800})
            self.faults += [f"{name}, {size}: {fault}" for fault in page.evaluate(INSPECTION)]
            for scheme in reversed(SCHEMES) if pictures else []:
                page.emulate_media(color_scheme=scheme)
                page.screenshot(path=f"{pictures}/{name}.{size}.{scheme}.png", full_page=True, caret="initial")

    def close(self) -> None:
        for page in self.pages:
            page.close()
        if self.server:
            self.server.terminate()
            self.server.wait(30)


def enter(page: Page, name: str) -> None:
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(button(page, "Sign out")).to_be_visible()


def button(within: Page | Locator, name: str) -> Locator:
    return within.get_by_role("button", name=name, exact=True)


def link(within: Page | Locator, name: str) -> Locator:
    return within.get_by_role("link", name=name, exact=True)


def says(page: Page, text: str) -> None:
    expect(page.get_by_text(text).filter(visible=True).first).to_be_visible()


def tab_to(target: Locator) -> None:
    """Reaches it with the Tab key alone, and sees that its focus shows."""
    expect(target).to_be_visible()
    for _ in range(80):
        if target.evaluate("one => one === document.activeElement"):
            expect(target).to_have_css("outline-style", "solid")
            return
        target.page.keyboard.press("Tab")
    raise AssertionError(f"the keyboard does not reach {target}")


def press(target: Locator) -> None:
    tab_to(target)
    target.page.keyboard.press("Enter")
