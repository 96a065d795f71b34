"""A real Chromium, whose pages fail a test by an error or by a request that leaves their origin."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

# A page that reloads can take longer than the default of 5 s on a busy machine.
expect.set_options(timeout=20_000)

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    names = ("chromium", "google-chrome", "chromium-browser")
    path = next(filter(None, map(shutil.which, names)), None)
    with sync_playwright() as playwright:
        if not (path := path or shutil.which(playwright.chromium.executable_path)):
            pytest.skip("Chromium is neither on PATH nor installed by Playwright")
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@contextmanager
def watched_page(browser, home, **options):
    """A page that may load only what lies under the URL `home`."""
    faults = []

    def refuse(route):
        faults.append(f"a request for {route.request.url}")
        route.abort()

    with browser.new_context(**options) as context:
        context.set_default_timeout(20_000)
        context.route(lambda url: not url.startswith(home), refuse)
        page = context.new_page()
        page.on("console", lambda said: said.type == "error" and faults.append(said.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        yield page
    assert faults == []


@contextmanager
def reloaded_without(page, script):
    """Reload as over a slow link: the page is shown, and `script` comes when the block ends."""
    held = []
    page.route(f"**/{script}*", lambda route: held.append(route), times=1)
    with page.expect_request(f"**/{script}*"):
        page.reload(wait_until="commit")
    expect(page.locator("footer")).to_be_visible()
    yield
    [route] = held
    route.continue_()


def usable_controls(part):
    return part.locator(":is(button, input, select):enabled:visible")
