"""Signing in, accounts, tokens and the audit log."""

from console import MARKUP, PASSWORD, Console, button, enter, link, press, says, tab_to
from playwright.sync_api import expect

PROJECT = """
pipelines:
  nightly:
    schedule: {cron: "0 2 * * *", zone: Europe/Berlin}
    steps:
      copy: {from: in/, to: store.raw}
environments:
  acme: {}
  globex: {}
"""


def test_a_viewer_sees_one_environment_and_no_controls(console: Console) -> None:
    console.write("transship.yaml", PROJECT)
    admin = console.serve()
    console.look(admin, "home-calm")
    link(admin, "Accounts").click()
    press(button(admin, "Add a person"))
    dialog = admin.get_by_role("dialog")
    expect(dialog.get_by_label("Name")).to_be_focused()
    admin.keyboard.type("admin")
    admin.keyboard.press("Tab")
    admin.keyboard.type(PASSWORD)
    tab_to(dialog.get_by_label("acme"))
    admin.keyboard.press("Space")
    press(button(dialog, "Add"))
    expect(dialog.get_by_role("alert")).to_contain_text("admin")
    console.look(admin, "accounts-refused")
    dialog.get_by_label("Name").fill("reader")
    admin.keyboard.press("Enter")
    expect(admin.get_by_role("row").filter(has_text="reader")).to_contain_text("acme")
    expect(button(admin, "Add a person")).to_be_focused()
    console.look(admin, "accounts")

    reader = console.window()
    reader.goto("/environments/acme/pipelines/nightly")
    reader.get_by_label("Name").fill("reader")
    reader.get_by_label("Password").fill("not the password")
    button(reader, "Sign in").click()
    expect(reader.get_by_role("alert")).to_be_visible()
    console.look(reader, "sign-in-refused")
    enter(reader, "reader")
    expect(reader.get_by_role("heading", level=1)).to_have_text("nightly")
    expect(reader.get_by_role("main").get_by_role("button")).to_have_count(0)
    for path in ["/", "/schedules", "/tokens", "/profile"]:
        reader.goto(path)
        assert "globex" not in reader.content()
        expect(link(reader, "Accounts")).to_have_count(0)
    console.look(reader, "profile")
    for name, path, statuses in [
        ("forbidden", "/accounts", [403]),
        ("foreign", "/environments/globex", [403, 404]),
        ("missing", "/nowhere", [404]),
    ]:
        answer = reader.goto(path)
        assert answer and answer.status in statuses
        expect(link(reader, "Go to the home page")).to_be_visible()
        console.look(reader, name)

    # Signing in leads to no other site.
    button(reader, "Sign out").click()
    expect(button(reader, "Sign in")).to_be_visible()
    reader.goto("/sign-in?next=" + console.url.replace("http://127.0.0.1", "//localhost") + "/profile")
    enter(reader, "reader")
    expect(reader).to_have_url("/")

    link(admin, "Audit log").click()
    expect(admin.get_by_role("row").filter(has_text="reader").filter(has_text="Refused").first).to_be_visible()
    console.look(admin, "audit")


def test_a_token_is_shown_once_and_can_be_revoked(console: Console) -> None:
    console.write("transship.yaml", PROJECT)
    page = console.serve()
    link(page, "API tokens").click()
    says(page, "No tokens yet")
    console.look(page, "tokens-empty")
    button(page, "New token").click()
    page.get_by_label("Name").fill(MARKUP)
    button(page, "Create").click()
    token = page.locator("#new-token").inner_text()
    console.look(page, "token-new")
    program, headers = console.window().request, {"Authorization": f"Bearer {token}"}
    assert program.get("/api/session", headers=headers).json()["role"] == "viewer"

    page.keyboard.press("Escape")
    expect(page.get_by_text(token)).to_have_count(0)
    expect(page.get_by_role("rowheader")).to_have_text(MARKUP)
    console.look(page, "tokens")
    button(page, f"Revoke {MARKUP}").click()
    button(page, "Revoke").click()
    says(page, "No tokens yet")
    assert program.get("/api/session", headers=headers).status == 401
