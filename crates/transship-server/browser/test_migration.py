"""The demo's whole migration, from signing in to undoing, by keyboard."""

import zipfile

from console import Console, button, link, press, says, tab_to
from playwright.sync_api import Locator, Page, expect

CHOICES = {"Phone screen": "Screen", "On-site interview": "Interview", "Offer sent": "Offer"}
MAPPINGS = "/environments/default/mappings"


def changes(console: Console, account: str) -> int:
    """How many the demo's service has taken."""
    journal = console.folder / f"services/{account}.jsonl"
    return len(journal.read_text().splitlines()) if journal.exists() else 0


def choice(page: Page, value: str) -> Locator:
    return page.get_by_label(f"Map {value} to")


def step(page: Page, name: str) -> Locator:
    return page.get_by_role("list", name="Steps").get_by_role("listitem", name=name)


def test_the_whole_migration(console: Console) -> None:
    colleague = console.serve("demo", "--serve")
    page = console.sign_in("admin")
    says(page, "Some values need to be mapped")
    console.look(page, "home")
    press(link(page, "Map the values"))
    says(page, "3 values need a choice")
    console.look(page, "mappings")

    # Of two people who map one value, the second is told, and overwrites nothing.
    colleague.goto(MAPPINGS)
    choice(colleague, "Phone screen").select_option("Hired")
    for value, chosen in CHOICES.items():
        tab_to(choice(page, value))
        page.keyboard.type(chosen)
    press(button(page, "Save"))
    says(page, "Every value is mapped")
    button(colleague, "Save").click()
    expect(colleague.get_by_role("alert")).to_contain_text("Phone screen")
    console.look(colleague, "mappings-conflict")
    button(colleague, "Discard changes").click()
    expect(choice(colleague, "Phone screen")).to_have_value("Screen")

    flag = colleague.get_by_role("switch", name="import_notes")
    flag.click()
    expect(flag).not_to_be_checked()
    flag.click()
    expect(flag).to_be_checked()
    with colleague.expect_download() as download:
        link(colleague, "Download the workbook").click()
    button(colleague, "Upload").click()
    file, dialog = colleague.get_by_label("Workbook", exact=True), colleague.get_by_role("dialog")
    file.set_input_files(console.folder / "transship.yaml")
    button(dialog, "Upload").click()
    expect(dialog.get_by_role("alert")).to_be_visible()
    console.look(colleague, "upload-refused")
    file.set_input_files(download.value.path())
    button(dialog, "Upload").click()
    says(colleague, "choices are saved")
    colleague.close()

    console.look(page, "mappings-done")
    press(button(page, "Resume migrate"))
    says(page, "needs approval")
    assert changes(console, "trial") > 0 == changes(console, "live")
    console.look(page, "pipeline-waiting")

    press(link(step(page, "trial"), "Sample"))
    expect(page.get_by_role("rowheader")).to_have_count(10)
    console.look(page, "sample")
    press(page.get_by_role("rowheader").get_by_role("link").first)
    expect(page.get_by_role("group", name="Rows of applications").get_by_role("row").nth(1)).to_be_visible()
    console.look(page, "sample-root")

    press(link(page, "migrate"))
    press(link(page, "Review and approve"))
    says(page, "rows to load")
    console.look(page, "approval")
    press(button(page, "Approve"))
    says(page, "By admin")
    assert changes(console, "live") == 0
    console.look(page, "approval-given")
    press(button(page, "Resume migrate"))
    expect(step(page, "load")).to_contain_text("Done")
    loaded = changes(console, "live")
    expect(step(page, "load")).to_contain_text(f"{loaded:,} rows")
    console.look(page, "pipeline-loaded")

    press(link(page, "Go to the report"))
    says(page, "No report yet")
    console.look(page, "report-empty")
    press(button(page, "Compare now"))
    says(page, "The destination agrees with the source")
    console.look(page, "report")
    with page.expect_download() as download:
        press(link(page, "Workbook"))
    assert "xl/workbook.xml" in zipfile.ZipFile(download.value.path()).namelist()

    press(link(page, "migrate"))
    press(link(step(page, "load"), "Undo"))
    tab_to(page.get_by_label("To confirm"))
    page.keyboard.type("trial\n")
    expect(page.get_by_role("alert")).to_contain_text("nothing was removed")
    assert changes(console, "live") == loaded
    console.look(page, "undo")
    page.keyboard.press("Control+A")
    page.keyboard.type("load\n")
    says(page, f"{loaded:,} records were removed")
    assert changes(console, "live") == 2 * loaded
    console.look(page, "undone")

    press(link(page, "Go to the pipeline"))
    expect(step(page, "load")).to_contain_text("Undone")
    console.look(page, "pipeline-undone")
    press(link(step(page, "load"), "Report"))
    says(page, "has been undone since")
    press(button(page, "Compare again"))
    says(page, "The destination differs from the source")
    expect(page.locator("td", has_text="Missing")).to_have_count(loaded)
    console.look(page, "report-differing")
    page.goto("/environments/default/jobs")
    console.look(page, "activity")
