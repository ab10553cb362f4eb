"""Correcting records and rejects, and looking at stored data, with no shell."""

import json

from console import MARKUP, Console, button, link, press, says, tab_to
from playwright.sync_api import Page, expect

HOME = "/environments/default"
DIGITS = "12345678901234567.890"


def configure(console: Console, step: str) -> None:
    console.write("transship.yaml", f"pipelines: {{main: {{steps: {{move: {step}}}}}}}\n")


def visit(console: Console, page: Page, name: str, text: str, picture: str) -> None:
    page.goto(f"{HOME}/{name}")
    says(page, text)
    console.look(page, picture)


def test_a_record_is_corrected_by_keyboard(console: Console) -> None:
    configure(console, "{from: in/, to: '-', streams: {bills: {key: id, records: true}}}")
    first = f'{{"id":"hr/12","title":"Watr act","budget":{DIGITS},"sponsor":{{"seat":7}},"note":{json.dumps(MARKUP)}}}'
    console.write("in/bills.jsonl", f'{first}\n{{"id":{json.dumps(MARKUP)},"title":"Road act"}}\n')
    page = console.serve()
    visit(console, page, "records", "No records yet", "records-empty")
    console.run("run")
    visit(console, page, "records", MARKUP, "records")
    visit(console, page, "records/bills/record?key=absent", "no record", "record-absent")

    page.goto(f"{HOME}/records")
    tab_to(page.get_by_label("Key"))
    page.keyboard.type("hr/12\n")
    for label, text in [("title", "Water act"), ("sponsor › seat", "8"), ("Reason", "A typo")]:
        tab_to(page.get_by_label(label, exact=True))
        page.keyboard.type(text)
    press(button(page, "Save the fix"))
    expect(page.get_by_role("region", name="Result").locator("mark")).to_have_text(["Water act", "8"])
    expect(page.get_by_role("region", name="Scrape")).to_contain_text("Watr act")
    expect(page.get_by_role("region", name="Fixes")).to_contain_text("admin")
    console.look(page, "record")
    fixed = first.replace("Watr", "Water").replace(":7", ":8")
    assert console.run("run").strip() == fixed

    press(button(page, "Edit as JSON"))
    result = page.get_by_label("The result as you want it")
    result.fill(result.input_value().replace('"title"', "title"))
    button(page, "Save").click()
    says(page, "not valid JSON")
    console.look(page, "record-json")
    result.fill(result.input_value().replace("title", '"heading"'))
    button(page, "Save").click()
    expect(page.get_by_role("region", name="Result")).to_contain_text("heading")
    press(button(page, "Retract fix 2"))
    says(page, "Retracted by admin")
    assert console.run("run").splitlines()[-1] == fixed

    console.write("in/bills.jsonl", first.replace("Watr act", "Waterways act"))
    console.run("run")
    visit(console, page, "records?flagged=1", "The source has since changed /title", "records-flagged")
    link(page, "hr/12").click()
    console.look(page, "record-flagged")
    press(button(page, "It is still right"))
    expect(page.get_by_text("The source has since changed")).to_have_count(0)
    press(button(page, "Reprocess"))
    says(page, "It is sent at once")
    press(button(page, "Forget"))
    press(button(page, "Forget it"))
    expect(link(page, MARKUP)).to_be_visible()
    assert json.loads(console.run("run").splitlines()[-1]) == {"id": "hr/12", "_deleted": True}


def test_rejects_are_mended_and_the_store_is_read(console: Console) -> None:
    configure(console, "{from: orders.csv, to: store.raw, on_error: reject, columns: {units: integer}}")
    console.write("orders.csv", "id,units,price\n1,5,1.5\n")
    page = console.serve()
    for name, text in [("rejects", "No rejects"), ("streams", "Nothing is stored"), ("schema-changes", "No changes")]:
        visit(console, page, name, text, f"{name}-empty")
    console.run("run")
    note = '"' + MARKUP.replace('"', '""') + '"'
    rows = f"1,5,1.5,{'long ' * 500}\n2,five,{DIGITS},{note}\n3,six,2.5,\n4,1,2.5,x,extra\n"
    console.write("orders.csv", f"id,units,price,a/[b]\n{rows}")
    console.run("run", code=3)
    visit(console, page, "schema-changes", "a/[b]", "schema-changes")
    visit(console, page, "rejects", "is not a whole number", "rejects")

    press(link(page, "Reject 1"))
    expect(page.get_by_label("a/[b]")).to_have_value(MARKUP)
    page.get_by_label("units").fill("55")
    button(page, "Retry").click()
    says(page, "save your changes first")
    page.get_by_label("units").press("Enter")
    says(page, "Was: five")
    console.look(page, "reject")
    press(button(page, "Retry"))
    page.wait_for_url("**/jobs/*")
    says(page, "Done")

    page.goto(f"{HOME}/rejects")
    with page.expect_download() as download:
        link(page, "Download the rejects of orders").click()
    download.value.save_as(console.folder / "rejects.xlsx")
    console.run("copy", "rejects.xlsx", "mended.csv", "--sql", "select _reject, 66 as units from rejects where id = 3")
    button(page, "Upload a mended file").click()
    page.get_by_label("File", exact=True).set_input_files(console.folder / "mended.csv")
    button(page, "Upload").click()
    says(page, "Rows mended: 1")
    button(page, "Done").click()
    button(page, "Retry the rejects of orders").click()
    page.wait_for_url("**/jobs/*")
    expect(page.locator("[data-live]")).to_have_count(0)
    page.goto(f"{HOME}/rejects")
    button(page, "Discard the rejects of orders").click()
    button(page, "Discard").click()
    says(page, "No rejects")
    page.goto(HOME)
    expect(page.get_by_role("listitem", name="move")).to_contain_text("Done")
    expect(page.get_by_text("could not be written")).to_have_count(0)

    visit(console, page, "streams", "store.raw.orders", "streams")
    link(page, "store.raw.orders").click()
    for text in [DIGITS, MARKUP, "cut from 2,500 bytes"]:
        says(page, text)
    console.look(page, "stream")
    link(page, "Ask with SQL").click()
    press(button(page, "Run"))
    expect(page.locator("tbody td:nth-child(2)")).to_have_text(["5", "55", "66"])
    console.look(page, "query")
    page.get_by_label("SQL").fill("select * from 'orders.csv'")
    button(page, "Run").click()
    says(page, "has no stream")
    console.look(page, "query-failing")


def test_protected_values_are_revealed_with_a_reason(console: Console) -> None:
    configure(console, "{from: t.csv, to: out.csv, on_error: reject, protect: {'*': drop, name: token, born: year}}")
    console.write("t.csv", "name,born\nFamily1,1980-02-03\nFamily2,unknown\n")
    console.run("run", code=3)
    page = console.serve()
    visit(console, page, "rejects/1", "Its values are protected", "reject-protected")
    assert "Family" not in page.content()
    page.get_by_label("Reason").fill("Recall")
    page.keyboard.press("Enter")
    expect(page.get_by_label("name")).to_have_value("Family2")

    press(link(page, "Reveal a token"))
    page.get_by_label("Tokens").fill((console.folder / "out.csv").read_text().splitlines()[1][:36] + "\ntok_other")
    page.get_by_label("Reason").fill("Recall")
    page.keyboard.press("Enter")
    says(page, "Family1")
    says(page, "no token of this environment")
    console.look(page, "reveal")
