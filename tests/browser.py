"""What the tests of pages share. The fixture `page` is in conftest.py, and is Chromium's by default."""

import os
import shutil

import pytest
from playwright.sync_api import expect

HOSTILE = "<img src=x onerror=alert(1)>"
PHONE = {"width": 390, "height": 800}
PROGRAMS = {"chromium": shutil.which("chromium"), "firefox": shutil.which("firefox-esr") or shutil.which("firefox")}
in_every_browser = pytest.mark.parametrize("browser", PROGRAMS, indirect=True)
expect.set_options(timeout=30_000)


def launch(playwright, name):
    """The system's own browser. It looks up no names, so its updaters and the like reach no host."""
    if not PROGRAMS[name]:
        pytest.skip(f"install {name} to test the pages in it")
    if name == "chromium":
        no_names = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"
        return playwright.chromium.launch(executable_path=PROGRAMS[name], args=[no_names, "--no-proxy-server"])
    return playwright.firefox.launch(
        channel="moz-firefox",  # WebDriver BiDi, which needs no patched build
        executable_path=PROGRAMS[name],
        env=os.environ | {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"},
        firefox_user_prefs={"network.dns.disabled": True, "network.trr.mode": 5, "network.proxy.type": 0},
    )


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def confirm(page, action, key=None):
    if key:
        page.fill("#key", key)
    page.locator("dialog").get_by_role("button", name=action).click()
