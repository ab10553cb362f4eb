//! The console in headless Chromium. Its tests are in Python, beside the server's crate.

use crate::support::Sandbox;

#[test]
#[ignore = "needs Chromium and Playwright"]
fn the_console_works_in_a_browser() {
    let sandbox = Sandbox::new()
        .with("TOOLS", std::env::var("TRANSSHIP_TEST_BROWSER").expect("run `scripts/test browser`"))
        .with("TRANSSHIP_TEST_SCREENSHOTS", std::env::var("TRANSSHIP_TEST_SCREENSHOTS").unwrap_or_default())
        .with("TESTS", concat!(env!("CARGO_MANIFEST_DIR"), "/../transship-server/browser"));
    sandbox.run(r#""$TOOLS/bin/python" -B -m pytest -q --tb=short -p no:cacheprovider "$TESTS""#).succeeds();
}
