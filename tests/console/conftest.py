from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.programs import find_program, require_program

_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
]


@pytest.fixture(scope="module")
def browser():
    """Module-scoped, because Playwright keeps an event loop running that would break async tests."""
    chromium = find_program("chromium-headless-shell") or require_program("chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_OFFLINE)


@pytest.fixture
def open_page(browser):
    """`open_page(url, token)` signs in and returns the page.

    A script error or a Content Security Policy violation fails the test.
    """
    errors = []

    def record_csp_violation(message):
        if "Content Security Policy" in message.text:
            errors.append(message.text)

    def open_page(url, token=None, **options):
        page = stack.enter_context(browser.new_context(**options)).new_page()
        page.on("pageerror", errors.append)
        page.on("console", record_csp_violation)
        page.goto(url)
        if token:
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            page.wait_for_url(url)
        return page

    with ExitStack() as stack:
        yield open_page
    assert errors == []
