"""What the tests of pages share. The fixture `page` is in conftest.py."""

import shutil

import pytest
from playwright.sync_api import expect

HOSTILE = "<img src=x onerror=alert(1)>"
PHONE = {"width": 390, "height": 800}
needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="install chromium to test the pages")
expect.set_options(timeout=30_000)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def confirm(page, action, key=None):
    if key:
        page.fill("#key", key)
    page.locator("dialog").get_by_role("button", name=action).click()
