"""A real browser, for the dashboard's benchmark and tests."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Page, sync_playwright

from oci_slurm.lab import machine


@contextmanager
def new_page() -> Iterator[Page]:
    """Of a laptop's size. As root on Debian, it installs Chromium if need be."""
    if not shutil.which("chromium"):
        machine.install_tools({"chromium": "chromium"})
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-quic"]
        )
        yield browser.new_page(viewport={"width": 1400, "height": 900})
        browser.close()
