//! Files over HTTPS from a real nginx, which `scripts/test nginx` starts.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::http::mock::{Answer, Mock, ok};
use crate::support::{Sandbox, check_each};

/// `$WWW` is a folder of the test's own, which the server has as `$OWN`.
fn sandbox() -> Sandbox {
    let variable = |name: &str| std::env::var(name).expect("run `scripts/test nginx`");
    let (root, own) = (variable("TRANSSHIP_TEST_CERTIFICATES"), transship_core::id::random().unwrap());
    let sandbox = Sandbox::new().with("WEB", variable("TRANSSHIP_TEST_NGINX")).with("WWW", format!("{root}/www/{own}"));
    sandbox
        .with("TRUST", format!("--set from.tls.ca_file={root}/ca.crt"))
        .with("OWN", own)
        .with("LOG", root + "/access.log")
}

#[test]
#[ignore = "needs nginx"]
fn every_format_comes_whether_or_not_the_server_has_ranges() {
    let (sandbox, rows) = (sandbox(), "n,text\n1,a\n2,é\n");
    sandbox.write("t.csv", rows);
    let formats = ["csv", "tsv", "jsonl", "json", "parquet", "avro", "xlsx", "csv.gz", "jsonl.zst"];
    check_each(formats.map(|format| (format, ())), |format, ()| {
        sandbox.copy(&format!("t.csv $WWW/t.{format}"));
        for way in ["", "whole/", "packed/", "moved/"] {
            assert_eq!(sandbox.copy(&format!("$WEB/{way}$OWN/t.{format} - --format csv $TRUST")).stdout, rows, "{way}");
        }
    });
    sandbox.run("python3 -m zipfile -c $WWW/t.zip t.csv").succeeds();
    assert_eq!(sandbox.copy("$WEB/$OWN/t.zip - --format csv $TRUST").stdout, rows);
}

#[test]
#[ignore = "needs nginx"]
fn only_the_wanted_columns_of_a_parquet_file_are_fetched() {
    let sandbox = sandbox();
    let text = |n: u32| (0..100).map(|part| transship_core::id::digest(&format!("{n} {part}"))).collect::<String>();
    sandbox.write("t.csv", format!("n,text\n{}", (0..4000).map(|n| format!("{n},x{}\n", text(n))).collect::<String>()));
    sandbox.copy("t.csv $WWW/t.parquet");
    assert_eq!(sandbox.copy("$WEB/moved/$OWN/t.parquet - --select n $TRUST").rows().len(), 4000);
    let count = |script: &str| sandbox.run(script).stdout.trim().parse::<u64>().unwrap();
    let sent = count("grep $OWN $LOG | awk '{ sum += $3 } END { print sum }'");
    assert!((1000..count("wc -c <$WWW/t.parquet") / 4).contains(&sent), "{sent}");
}

#[test]
#[ignore = "needs nginx"]
fn credentials_certificates_and_new_rows() {
    let sandbox = sandbox();
    sandbox.write("t.csv", "n\n1\n").copy("t.csv $WWW/t.csv");
    sandbox.refuses("$WEB/$OWN/t.csv out.csv", 1, &["certificate"]);
    let failed = sandbox.refuses("\"$WEB/private/$OWN/t.csv?key=hunter22\" out.csv $TRUST", 1, &["401"]);
    assert!(!failed.stderr.contains("hunter"), "{failed}");
    let take = "${WEB/:\\/\\//://test:hunter22@}/private/$OWN/t.csv out.csv $TRUST --set new_files=true";
    sandbox.copy(take);
    sandbox.run("echo 2 >>$WWW/t.csv").succeeds();
    sandbox.copy(take);
    sandbox.copy(take);
    assert_eq!(sandbox.read("out.csv"), "n\n1\n2\n");
}

#[test]
fn a_download_that_is_cut_off_goes_on_where_it_was() {
    let rows = format!("text\n{}", format!("{}\n", "x".repeat(999)).repeat(2000));
    let (whole, was_resumed) = (rows.clone(), std::sync::Arc::new(AtomicBool::new(false)));
    let noted = was_resumed.clone();
    let mock = Mock::new(move |asked| match asked.header("range").strip_prefix("bytes=") {
        None => Answer { is_cut: true, ..ok(&whole).with("etag", "\"1\"") },
        Some(range) => {
            let start: usize = range.trim_end_matches('-').parse().unwrap();
            noted.store(start > 0, SeqCst);
            let range = format!("bytes {start}-{}/{}", whole.len() - 1, whole.len());
            Answer { status: 206, ..ok(&whole[start..]).with("etag", "\"1\"").with("content-range", range) }
        }
    });
    assert!(Sandbox::new().copy(&format!("{}/t.csv - --format csv", mock.url)).stdout == rows);
    assert!(was_resumed.load(SeqCst));
}
