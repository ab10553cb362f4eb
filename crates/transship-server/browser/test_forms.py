"""Forms with odd values, a lost session and too large a file."""

import json

from console import MARKUP, PASSWORD, Console, button, link, press, says
from playwright.sync_api import expect

PROJECT = f"""
mappings:
  lists:
    stages: {{allowed: {json.dumps([MARKUP, "New"])}}}
    teams: {{}}
pipelines:
  migrate:
    steps:
      shape: {{from: in/, to: out.jsonl, map: {{stage: stages, team: teams}}}}
"""
STAGES = [MARKUP, " padded ", "", "two\r\nlines", "0042"]


def test_odd_values_are_mapped_exactly_and_outlive_a_session(console: Console) -> None:
    console.write("transship.yaml", PROJECT)
    console.write("in/people.jsonl", "".join(json.dumps({"stage": stage, "team": "a/b"}) + "\n" for stage in STAGES))
    console.run("run", code=4)
    page = console.serve()
    page.set_viewport_size({"width": 390, "height": 800})
    press(page.locator("summary"))
    press(link(page, "Mappings"))
    expect(page.get_by_role("combobox")).to_have_count(len(STAGES))
    for choice in page.get_by_role("combobox").all():
        choice.select_option(MARKUP)
    console.look(page, "mappings-odd")

    page.context.clear_cookies()
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("signed out")
    other = page.context.request.post("/api/session", data={"name": "admin", "password": PASSWORD})
    assert other.ok
    button(page, "Save").click()
    # The next list that needs a choice takes its place.
    says(page, "0 of 1 value mapped")

    button(page, "Upload").click()
    large = console.folder / "large.xlsx"
    large.write_bytes(bytes(33 << 20))
    page.get_by_label("Workbook", exact=True).set_input_files(large)
    button(page.get_by_role("dialog"), "Upload").click()
    expect(page.get_by_role("alert")).to_contain_text("32")
    button(page, "Cancel").click()

    page.get_by_label("Map a/b to").fill("007")
    button(page, "Save").click()
    button(page, "Resume migrate").click()
    expect(page.get_by_role("listitem", name="shape")).to_contain_text("Done")
    rows = [json.loads(line) for line in (console.folder / "out.jsonl").read_text().splitlines()]
    assert rows == [{"stage": MARKUP, "team": "007"}] * len(STAGES)
