"""A new customer's settings, and a run that is followed, stopped and resumed."""

import contextlib
import json
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from console import MARKUP, Console, button, link, press, says, tab_to
from playwright.sync_api import expect

TOKEN = "s3cret-of-the-shop"
PROJECT = """
connections:
  shop:
    url: ${var:shop_url}
    auth: {bearer: "${secret:shop_token}"}
    paginate: link
    streams:
      orders: {get: orders, key: id}
pipelines:
  nightly:
    schedule: {cron: "30 2 29 2 *", zone: Europe/Berlin}
    steps:
      extract: {from: shop, to: store.raw}
      publish: {from: store.raw, to: "out/${run:env}/"}
  weekly:
    steps:
      archive: {from: store.raw, to: store.archive}
"""


class Shop(ThreadingHTTPServer):
    """Gives one page after another, until `last` is set."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Orders)
        self.last = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/"


class Orders(BaseHTTPRequestHandler):
    server: Shop

    def do_GET(self) -> None:
        page = int(self.path.partition("page=")[2] or 0)
        is_known = self.headers["Authorization"] == f"Bearer {TOKEN}"
        self.send_response(200 if is_known else 401)
        if not self.server.last.wait(0.05):
            self.send_header("Link", f'<{self.server.url}orders?page={page + 1}>; rel="next"')
        self.end_headers()
        rows = [{"id": page * 100 + row, "note": MARKUP} for row in range(100)]
        self.wfile.write(json.dumps(rows).encode() if is_known else MARKUP.encode())

    def handle(self) -> None:
        # A run that is stopped hangs up.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        pass


@pytest.fixture
def shop() -> Iterator[Shop]:
    with Shop() as shop:
        threading.Thread(target=shop.serve_forever, daemon=True).start()
        yield shop
        shop.shutdown()


def test_a_new_customer_is_set_up_and_run(shop: Shop, console: Console) -> None:
    console.write("transship.yaml", PROJECT)
    page = console.serve()
    button(page, "Add a customer").click()
    page.get_by_label("Name").fill("no good/name")
    button(page, "Add").click()
    expect(page.get_by_role("alert")).to_be_visible()
    page.get_by_label("Name").fill("acme")
    button(page, "Add").click()
    says(page, "2 values are missing")
    console.look(page, "settings-new")

    page.get_by_label("shop_url").fill(shop.url)
    page.get_by_label("shop_token").fill("a wrong one")
    button(page, "Save").click()
    says(page, "Saved")
    button(page, "Test shop").click()
    expect(page.get_by_role("alert")).to_contain_text("401")
    console.look(page, "settings-failing")

    link(page, "History").click()
    console.look(page, "history-empty")
    link(page, "Pipelines").click()
    link(page, "nightly").click()
    console.look(page, "pipeline-new")
    button(page, "Start").click()
    expect(page.locator("#standing")).to_contain_text("401")
    console.look(page, "pipeline-failed")
    page.goto("/")
    says(page, "The run has failed")
    console.look(page, "home-failed")

    page.goto("/environments/acme/settings")
    page.get_by_label("shop_token").fill(TOKEN)
    button(page, "Save").click()
    says(page, "Saved")
    expect(page.get_by_label("shop_token")).to_have_value("")
    button(page, "Test shop").click()
    says(page, "It works")
    assert TOKEN not in page.content()

    page.goto("/environments/acme/pipelines/nightly")
    press(button(page, "Resume").or_(button(page, "Run again")))
    says(page, "Time so far")
    # The figures move while the focus stays.
    tab_to(button(page, "Stop"))
    figures = page.locator("#progress dd").first
    expect(figures).not_to_have_text(figures.text_content() or "")
    expect(button(page, "Stop")).to_be_focused()
    console.look(page, "pipeline-running")

    # So does what is being typed.
    other = console.sign_in("admin")
    says(other, "Running now")
    console.look(other, "home-running")
    button(other, "Add a customer").click()
    other.keyboard.type("glob")
    page.keyboard.press("Enter")
    expect(other.get_by_text("Running now")).to_have_count(0)
    other.keyboard.type("ex")
    expect(other.get_by_label("Name")).to_have_value("globex")

    shop.last.set()
    button(page, "Resume").click()
    expect(page.get_by_role("listitem", name="publish")).to_contain_text("Done")
    assert list(console.folder.glob("out/acme/orders/*.parquet"))
    console.look(page, "pipeline-done")
    link(page, "All runs").click()
    expect(page.get_by_role("img", name="Rows written").locator("rect")).to_have_count(3)
    console.look(page, "history")
    link(page, "Run 3").click()
    console.look(page, "run")
    link(page, "Pipelines").click()
    console.look(page, "pipelines")
    link(page, "weekly").click()
    button(page, "More ways to run").click()
    page.get_by_label("Only rehearse").check()
    button(page, "Run").click()
    says(page, "The rehearsal has written nothing")
    expect(page.get_by_role("rowheader", name="orders")).to_be_visible()
    console.look(page, "rehearsal")

    link(page, "Schedules").click()
    row = page.get_by_role("row").filter(has_text="default")
    button(row, "Pause the schedule").click()
    expect(row).to_contain_text("Paused")
    console.look(page, "schedules")

    page.goto("/environments/acme/settings")
    button(page, "Erase…").click()
    page.get_by_label("To confirm").fill("acme")
    button(page, "Erase").click()
    says(page, "Nothing is waiting")
    expect(link(page, "acme")).to_have_count(0)

    page.goto("/environments/default/pipelines/nightly")
    button(page, "Start").click()
    says(page, "The run needs a value for “shop_")
    console.look(page, "pipeline-lacking")

    console.write("transship.yaml", "pipelines: [")
    page.goto("/environments/default")
    says(page, "transship.yaml")
    console.look(page, "project-broken")


def test_an_endless_run_tells_of_a_bad_file(console: Console) -> None:
    step = "{from: drop/, to: store.raw, new_files: true, watch: true, settle: 100ms}"
    console.write("transship.yaml", f"pipelines: {{upload: {{steps: {{take: {step}}}}}}}")
    console.write("drop/visits/1.csv", "id,ward\n1,a\n")
    page = console.serve()
    link(page, "Pipelines").click()
    button(page, "Start").click()
    says(page, "It runs until it is stopped")
    expect(page.locator("#run-1")).to_contain_text("Done")
    console.look(page, "endless")

    console.write("drop/visits/2.csv", 'id,ward\n"2,b\n')
    expect(page.locator("#standing")).to_contain_text("drop/visits/2.csv")
    console.look(page, "endless-failing")
    page.goto("/")
    says(page, "The pipeline goes on, but its last run has failed")
    console.write("drop/visits/2.csv", "id,ward\n2,b\n")
    says(page, "Nothing is waiting")
