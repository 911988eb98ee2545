"""Headless Chromium, kept off the network. As a program, it photographs a report: PAGE PICTURE."""

import contextlib
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        yield browser
        browser.close()


if __name__ == "__main__":
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1000, "height": 880})
        page.goto(Path(sys.argv[1]).absolute().as_uri())
        page.screenshot(path=sys.argv[2])
