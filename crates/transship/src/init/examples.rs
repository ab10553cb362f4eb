//! The projects in `examples/`, each file by its path.

macro_rules! example {
    ($folder:literal: $($name:literal,)*) => {
        &[$(($name, include_str!(concat!("../../../../examples/", $folder, "/", $name))),)*]
    };
}

pub const SHOP: &[(&str, &str)] = example!("shop":
    "in/countries.csv",
    "in/orders.csv",
    "tests/totals/in/countries.csv",
    "tests/totals/in/orders.csv",
    "tests/totals/want/totals.csv",
    "transship.yaml",
);

pub const CORRECTIONS: &[(&str, &str)] = example!("corrections":
    "in/fixes.jsonl",
    "in/scraped.jsonl",
    "tests/curate/in/fixes.jsonl",
    "tests/curate/in/scraped.jsonl",
    "tests/curate/want/bills.csv",
    "transship.yaml",
);

pub const LAKE: &[(&str, &str)] = example!("lake":
    "dev/erp/customers.csv",
    "dev/erp/orders.csv",
    "transship.yaml",
);

pub const DEIDENTIFY: &[(&str, &str)] = example!("deidentify":
    "drop/epic/encounters/2024-01.tsv",
    "drop/epic/patients/2024-01.tsv",
    "drop/meditech/encounters/2024-01.csv",
    "drop/meditech/patients/2024-01.csv",
    "tests/upload/in/epic/encounters.tsv",
    "tests/upload/in/epic/patients.tsv",
    "tests/upload/in/meditech/encounters.csv",
    "tests/upload/in/meditech/patients.csv",
    "tests/upload/want/encounters.csv",
    "tests/upload/want/patients.csv",
    "transship.yaml",
);

pub const MIGRATION: &[(&str, &str)] = example!("migration":
    "extracts/greenhouse.yaml",
    "extracts/lever.yaml",
    "new-system.yaml",
    "shapes/greenhouse.yaml",
    "shapes/lever.yaml",
    "shapes/model.yaml",
    "tests/greenhouse/in/applications.jsonl",
    "tests/greenhouse/in/attachments.jsonl",
    "tests/greenhouse/in/candidates.jsonl",
    "tests/greenhouse/in/jobs.jsonl",
    "tests/greenhouse/in/notes.jsonl",
    "tests/greenhouse/in/offers.jsonl",
    "tests/greenhouse/in/scorecards.jsonl",
    "tests/greenhouse/test.yaml",
    "tests/greenhouse/want/applications.csv",
    "tests/greenhouse/want/candidates.csv",
    "tests/greenhouse/want/feedback.csv",
    "tests/greenhouse/want/files.csv",
    "tests/greenhouse/want/jobs.csv",
    "tests/greenhouse/want/notes.csv",
    "tests/greenhouse/want/offers.csv",
    "tests/lever/in/applications.jsonl",
    "tests/lever/in/archive_reasons.jsonl",
    "tests/lever/in/feedback.jsonl",
    "tests/lever/in/files.jsonl",
    "tests/lever/in/notes.jsonl",
    "tests/lever/in/offers.jsonl",
    "tests/lever/in/opportunities.jsonl",
    "tests/lever/in/postings.jsonl",
    "tests/lever/in/resumes.jsonl",
    "tests/lever/in/stages.jsonl",
    "tests/lever/test.yaml",
    "tests/lever/want/applications.csv",
    "tests/lever/want/candidates.csv",
    "tests/lever/want/feedback.csv",
    "tests/lever/want/files.csv",
    "tests/lever/want/jobs.csv",
    "tests/lever/want/notes.csv",
    "tests/lever/want/offers.csv",
    "transship.yaml",
);
