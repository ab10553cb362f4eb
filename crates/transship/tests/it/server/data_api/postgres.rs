use crate::support::Database;

#[test]
#[ignore = "needs PostgreSQL"]
fn rejects_are_counted_and_mended_in_a_shared_state() {
    let (_database, sandbox) = Database::prepared("select 1");
    super::configure(&sandbox, super::rejects::STEP);
    sandbox.write("transship.yaml", sandbox.read("transship.yaml") + "state: ${env:DB}\n");
    super::rejects::count_mend_retry_and_discard(&sandbox);
}
