from contextlib import AsyncExitStack, asynccontextmanager

import pytest_asyncio
from playwright.async_api import async_playwright

from tests.support import key_for, program, serving

# Without these, the browser spends more time on its own windows and processes than on the pages.
FRUGAL = [
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--disable-site-isolation-trials",
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI,PreloadTopChromeWebUI,RenderDocument,"
    # That option replaces Playwright's own, so those of its features that steady a test or stop traffic follow.
    "PaintHolding,HttpsUpgrades,MediaRouter,OptimizationHints,NetworkTimeServiceQuerying,PreconnectToSearch,"
    "AimEnabled,LensOverlay,Translate,AutofillServerCommunication,DestroyProfileOnBrowserClose",
]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    chromium = program("chromium")
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=chromium, args=FRUGAL)


@asynccontextmanager
async def watched_page(browser, locale):
    """Accepts confirmations. A script's error, a breach of the CSP or a crashed page fails the test."""
    context = await browser.new_context(locale=locale, timezone_id="Asia/Shanghai")
    page, faults = await context.new_page(), []
    page.on("dialog", lambda dialog: dialog.accept())
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("response", lambda response: response.status == 500 and faults.append(response.url))
    yield page
    await context.close()
    assert faults == []


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser):
    async with watched_page(browser, "en-GB") as page:
        yield page


@pytest_asyncio.fixture(loop_scope="module")
async def sign_in(page):
    """Serves a service and signs `page` in to it. Gives the service's URL and the operator's key."""
    async with AsyncExitStack() as stack:

        async def open_console(service):
            url = await stack.enter_async_context(serving(service))
            key = key_for(service, "ops", operator=True)
            await page.goto(f"{url}/console?token={key}")
            return url, key

        yield open_console
