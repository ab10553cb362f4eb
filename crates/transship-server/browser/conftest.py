"""One Chromium for all tests, and for each test its own servers and people."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest
from console import Console
from playwright.sync_api import Browser, expect, sync_playwright

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

expect.set_options(timeout=20_000)


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)


@pytest.fixture
def console(browser: Browser, tmp_path: Path) -> Iterator[Console]:
    console = Console(browser, tmp_path)
    yield console
    console.close()
    assert console.faults == []
