//! Tells a webhook that a run failed or that columns changed. No error's message is sent, since it may quote a value.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use transship_core::{Kind, Notice, Result, Secret, names};
use transship_store::http::Server;

use super::file::Pipeline;
use crate::settings::{Scope, from_node};
use crate::{Report, SchemaChange};

const NAME: &str = "the webhook";

/// Who hears of a pipeline's failures and schema changes.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NotifyOptions {
    /// A URL that is sent a JSON POST when a run fails, and when a stream's columns change.
    #[schemars(with = "Option<String>")]
    webhook: Option<Secret>,
}

pub struct Notifier(Secret);

/// What a notification says of a run, besides its report.
pub struct About<'a> {
    pub environment: &'a str,
    pub run: Option<i64>,
    pub failed_step: Option<&'a str>,
    /// A server's run is stopped only on purpose, or to be resumed.
    pub is_unattended: bool,
}

impl Pipeline {
    pub fn notifier(&self, scope: &mut Scope) -> Result<Option<Notifier>> {
        if self.notify.is_null() {
            return Ok(None);
        }
        let NotifyOptions { webhook } = from_node(&scope.fill(&self.notify)?, "notify", &[])?;
        let checked = |url: Secret| Server::address(NAME, url.expose()).map(|_| Notifier(url));
        webhook.map(checked).transpose().map_err(|error| error.at(self.notify.origin.clone()))
    }
}

fn messages(report: &Report, About { environment, run, failed_step, is_unattended }: &About) -> Vec<Value> {
    let pipeline = report.pipeline.as_deref().unwrap_or_default();
    let message = |event: &str, what: String, (key, details): (&str, Value)| {
        // Chat tools take `<...>` for a mention or a link.
        let text = format!("The pipeline {pipeline} in the environment {environment} {what}.");
        let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        json!({"text": text, "event": event, "pipeline": pipeline, "environment": environment, "run": run, key: details})
    };
    let (mut changes, mut described) = (Vec::new(), Vec::new());
    for stream in &report.streams {
        for SchemaChange { column, before, after } in &stream.schema_changes {
            changes.push(
                json!({"step": stream.step, "stream": stream.name, "column": column, "before": before, "after": after}),
            );
            described.push(match (before, after) {
                (Some(before), Some(after)) => format!("{}.{column} went from {before} to {after}", stream.name),
                (None, _) => format!("{}.{column} was added", stream.name),
                (_, None) => format!("{}.{column} was removed", stream.name),
            });
        }
    }
    let changed = (!changes.is_empty()).then(|| {
        message(
            "schema_changed",
            format!("found changed columns: {}", names::listed(&described)),
            ("changes", changes.into()),
        )
    });
    let failure = report.error.as_ref().filter(|error| !(*is_unattended && error.kind() == Kind::Cancelled));
    let failed = failure.map(|error| {
        let what = failed_step.map_or_else(|| "failed".to_owned(), |step| format!("failed in the step {step}"));
        message("run_failed", what, ("error", json!({"step": failed_step, "kind": error.kind()})))
    });
    changed.into_iter().chain(failed).collect()
}

impl Notifier {
    /// Gives a warning for each message that did not arrive.
    pub fn tell(&self, report: &Report, about: &About) -> Vec<Notice> {
        let failure =
            |message: &Value| match Server::new(NAME, self.0.expose(), None).and_then(|server| server.post(message)) {
                Ok(reply) if reply.status.is_success() => None,
                Ok(reply) => Some(format!("{NAME} answers {}", reply.status)),
                // The cause may name the host.
                Err(_) => Some(format!("{NAME} cannot be reached")),
            };
        let warning = |why| Notice::warning(format!("the notification was not delivered: {why}"));
        messages(report, about).iter().filter_map(failure).map(warning).collect()
    }
}
