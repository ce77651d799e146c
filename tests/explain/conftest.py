import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path).new_context(offline=True).new_page()


@pytest.fixture
def open_report(browser, tmp_path):
    """Yield a function that opens a model's report. A script error or other request fails."""
    path, errors, requests = tmp_path / "report.html", [], set()
    browser.on("pageerror", lambda error: errors.append(error))
    browser.on("request", lambda request: requests.add(request.url))
    browser.emulate_media(media="null")
    browser.set_viewport_size({"width": 1000, "height": 800})

    def open_report(model, *arguments, **options):
        model.report(*arguments, path=path, **options)
        browser.goto(path.as_uri())
        return browser

    yield open_report
    assert not errors
    assert {url for url in requests if not url.startswith("data:")} == {path.as_uri()}
