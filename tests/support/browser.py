"""Headless Chromium, kept off the network."""

import os
import shutil
import subprocess
from contextlib import contextmanager

from support.needs import unavailable

SITE = "cams.test"  # 127.0.0.1, under a name that the browser trusts no more than any other on plain HTTP


def chromium(scratch):
    """The command, up to the page's address."""
    browser = shutil.which("chromium") or unavailable("chromium is not installed")
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-sync"]
    flags += ["--disable-component-update", "--no-proxy-server"]
    flags += [f"--host-resolver-rules=MAP {SITE} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)  # it won't start as root otherwise
    return [browser, *flags, f"--user-data-dir={scratch / 'profile'}"]


@contextmanager
def browser_page(scratch, **options):
    """A page to drive. A script's error, or anything that the page's own policy blocks, fails the test."""
    from playwright.sync_api import expect, sync_playwright

    (program, *flags), errors = chromium(scratch), []
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=flags[1:-1])
        page = browser.new_page(**options)
        page.on("pageerror", errors.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        yield page
    assert not errors


def dump_dom(address, scratch):
    """The page as the browser holds it once it has loaded."""
    command = [*chromium(scratch), "--dump-dom", address]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
