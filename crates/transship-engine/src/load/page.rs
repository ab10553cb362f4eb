//! The reconciliation as one web page, which needs no other file and runs no script.

use quick_xml::escape::escape;

use super::reconciliation::{DIFFERENCE_HEADS, Reconciliation, SUMMARY_HEADS};
use crate::Verified;

/// So many differences are shown. The workbook has more.
const SHOWN: usize = 1000;

const HEAD: &str = r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Reconciliation report</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; margin: 1rem 0 }
th, td { padding: .35rem .8rem; border-bottom: 1px solid #d5dae1; text-align: left; vertical-align: top; overflow-wrap: anywhere }
.counts td:nth-child(n+2):nth-child(-n+6) { text-align: right; font-variant-numeric: tabular-nums }
.agrees, .differs { padding: .8rem 1rem; border-radius: .4rem; font-weight: 600 }
.agrees { background: #e1f4e5 }
.differs { background: #fde8e4 }
</style></head><body>
<h1>Reconciliation report</h1>
"#;

fn row(tag: &str, cells: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let cells: String = cells.into_iter().map(|cell| format!("<{tag}>{}</{tag}>", escape(cell.as_ref()))).collect();
    format!("<tr>{cells}</tr>\n")
}

pub fn html(facts: &[(&str, &str)], Reconciliation { streams, differences, .. }: &Reconciliation) -> String {
    let total = |count: fn(&Verified) -> u64| streams.iter().map(count).sum::<u64>();
    let (rows, differing) =
        (total(|own| own.source_rows), total(|own| own.missing.count + own.changed.count + own.extra.count));
    let verdict = match streams.iter().all(Verified::agrees) {
        true => format!(r#"<p class="agrees">Every row of the source is in the destination: {rows} in all.</p>"#),
        false => {
            format!(r#"<p class="differs">The two differ. Rows in the source: {rows}. Differences: {differing}.</p>"#)
        }
    };
    let facts: String = facts.iter().map(|(name, value)| row("td", [name, value])).collect();
    let summary = |stream: &Verified| {
        let (counts, words) = stream.summary();
        row(
            "td",
            [stream.name.clone()]
                .into_iter()
                .chain(counts.map(|count| count.to_string()))
                .chain(words.map(String::from)),
        )
    };
    let (heads, summary) = (row("th", SUMMARY_HEADS), streams.iter().map(summary).collect::<String>());
    let mut page =
        format!("{HEAD}{verdict}\n<table>{facts}</table>\n<table class=\"counts\">{heads}{summary}</table>\n");
    if streams.iter().any(|stream| stream.is_by_ledger) {
        page += "<p>Where a stream was checked against the replies to the load, later changes in the destination do not show.</p>\n";
    }
    if !differences.is_empty() {
        let shown: String = differences.iter().take(SHOWN).map(|own| row("td", own.cells())).collect();
        let title =
            if differing > SHOWN as u64 { format!("The first {SHOWN} differences") } else { "Differences".to_owned() };
        page += &format!("<h2>{title}</h2>\n<table>{}{shown}</table>\n", row("th", DIFFERENCE_HEADS));
    }
    page + "</body></html>\n"
}
