"""The dashboard in a real browser, on made-up snapshots. tests/lab/cluster has it on a cluster."""

import threading
import time
import urllib.error
import urllib.request
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from benchmarks.browser import new_page
from oci_slurm.dashboard import page, server
from oci_slurm.scripts.contract.encoding import dumps
from oci_slurm.scripts.contract.monitoring import Concern, GpuNow, JobNow, Line, NodeNow, Plot, Snapshot

pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)
HOSTILE = '</script><!--<img src=x onerror="document.title=1">{{7*7}}\n&amp;'


def snapshot(nodes=2, **changes):
    now, names = time.time(), [f"gpu-{index}" for index in range(nodes)]
    fault = Concern("k", f"{names[-1]} is out of service: {HOSTILE}", "Replace it.", "", names[-1], ("0",))
    made = Snapshot(
        *("dev", now, 1, False, now, "", [fault]),
        [
            NodeNow(n, "gpu", "", HOSTILE, [GpuNow(90, str(i))] * 8, 8, 10, now, now)
            for i, n in enumerate(names)
        ],
        [JobNow(str(i), str(i), HOSTILE, "ada", "vision", n, [n], 8, now, 90) for i, n in enumerate(names)],
        *([], [], [HOSTILE], [Plot("GPUs", "GPUs", [1, 2], [Line("vision", [8, None])])]),
    )
    return replace(made, **changes)


PLOTS = [
    Plot("GPU use", "%", [1, 2], [Line(f"gpu-{n} GPU 0", [n, 90], f"gpu-{n}", str(n)) for n in range(2)])
]


@pytest.fixture(scope="module")
def browser():
    with new_page() as opened:
        yield opened


@pytest.fixture
def show(browser, tmp_path):
    errors, requests = [], []
    browser.on("pageerror", lambda error: errors.append(error))
    browser.on("request", lambda request: requests.append(request.url))

    def opened(shown):
        (file := tmp_path / "page.html").write_text(page.page(shown, PLOTS), encoding="utf-8")
        browser.goto(file.as_uri())
        return browser

    yield opened
    assert (errors, [url for url in requests if not url.startswith(("file:", "data:"))]) == ([], [])


def test_a_hostile_name_stays_text_and_a_job_opens_to_its_own_plots(show):
    shown = show(snapshot())
    assert shown.locator("#job-0 .name").text_content() == HOSTILE
    shown.click('#job-1 a[href="#job=1"]')
    expect(shown.locator("dialog .legendtext")).to_have_text(["gpu-1 GPU 0"])
    assert shown.locator("dialog h2").text_content() == f"Job 1: {HOSTILE}"
    shown.keyboard.press("Escape")
    shown.click('.map a[href="#node=gpu-0"]')
    expect(shown.locator("dialog .legendtext")).to_have_text(["gpu-0 GPU 0"])
    assert (shown.title(), shown.locator("img").count()) == ("dev - oci-slurm", 0)
    assert shown.locator(".banner:visible, .simulated").count() == 0


def test_at_1024_nodes_the_first_screen_has_the_fault_and_the_whole_map(show):
    shown = show(snapshot(1024))
    for part in ("#concerns tr.bad", ".map a.troubled", ".map a >> nth=0", "#jobs tr >> nth=1"):
        expect(shown.locator(part)).to_be_in_viewport(ratio=1)
    assert shown.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_it_says_when_it_is_stale_or_simulated(show):
    shown = show(snapshot(at=time.time() - 600, measured_at=time.time() - 930, is_simulated=True))
    expect(shown.locator("#old")).to_contain_text("Stale: this saved page shows")
    expect(shown.locator("#stale")).to_contain_text("the newest reading from a node is 5 min old")
    expect(shown.locator(".simulated")).to_be_in_viewport()


def test_a_held_gpu_without_readings_is_neither_free_nor_idle():
    node = NodeNow("gpu-0", "gpu", "", "", [GpuNow(0, ""), GpuNow(80, ""), GpuNow(0, "7")], 2, 0, None, None)
    assert page.cells(node) == ["free", "held", "idle"]
    assert page.cells(replace(node, unavailable="x", gpus=[GpuNow(None, "")] * 3)) == ["held", "held", "out"]


def test_the_live_page_follows_the_cluster_says_when_it_cannot_and_is_only_for_who_started_it(browser):
    def ask(*words):
        if not answers:
            raise server.NoAnswer("no connection to the bastion")
        return dumps(answers[-1] if words == ("dashboard",) else PLOTS).encode()

    answers = [snapshot()]
    with server.Server(ask, 0) as live:
        threading.Thread(target=live.serve_forever, daemon=True).start()
        for path in ("/", "/guess/body", f"/{live.token}/plots/--help"):
            with pytest.raises(urllib.error.HTTPError, match="404"):
                urllib.request.urlopen(f"http://127.0.0.1:{live.server_port}{path}")
        browser.goto(f"{live.url}#node=gpu-1")
        expect(browser.locator("dialog .legendtext")).to_have_text(["gpu-1 GPU 0"])
        answers.append(snapshot(3))
        expect(browser.locator(".map a")).to_have_count(3)
        answers.clear()
        expect(browser.locator("#old")).to_contain_text("no connection to the bastion")
        browser.goto("about:blank")
        live.shutdown()
