import shutil

import pytest

import severa

_BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (path := next(filter(None, map(shutil.which, _BROWSERS)), None)):
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture
def show(browser, tmp_path):
    """Opens the report of some paths. No page may fetch anything, log anything, or be wider than its window."""
    page, fetched, logged = browser.new_page(viewport={"width": 1100, "height": 800}), [], []
    page.on("request", lambda request: fetched.append(request.url))
    for event in ("console", "dialog", "pageerror"):
        page.on(event, lambda message: logged.append(message))

    def opened(*paths, **options):
        page.goto(severa.write_report(paths, tmp_path / "page.html", **options).path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
        for width in (380, 1100):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("script, img, iframe, object, [onload], [onerror]").count() == 0
        return page

    yield opened
    page.close()
    assert set(fetched) == {(tmp_path / "page.html").as_uri()} and not logged
