//! Registers each operation once, with its least role. The gate and the OpenAPI file both follow from that.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::http::HeaderMap;
use axum::middleware::from_fn_with_state;
use serde_json::{Map, Value, json};
use utoipa::PartialSchema;
use utoipa_axum::router::UtoipaMethodRouter;

use crate::access::{Rule, gate};
use crate::prelude::*;

/// What `routes!` makes of the handlers of one path.
type Routes = UtoipaMethodRouter<App>;

const INTRODUCTION: &str = "\
Send an API token as `Authorization: Bearer TOKEN`. Or sign in at `/api/session`, and send its cookie, with its \
`csrf_token` in `X-CSRF-Token` unless you only read. An operation's `x-role` is the least role that may call it.";

pub struct Api {
    app: App,
    router: Router<App>,
    paths: Map<String, Value>,
    schemas: Map<String, Value>,
}

impl Api {
    pub(super) fn new(app: &App) -> Self {
        let mut schemas = vec![("Problem".to_owned(), <Problem as PartialSchema>::schema())];
        <Problem as ToSchema>::schemas(&mut schemas);
        let schemas = schemas.into_iter().map(|(name, schema)| (name, json!(schema))).collect();
        Self { app: app.clone(), router: Router::new(), paths: Map::new(), schemas }
    }

    pub fn public(self, routes: Routes) -> Self {
        self.add(None, false, routes)
    }

    /// For what concerns callers themselves.
    pub fn signed_in(self, routes: Routes) -> Self {
        self.viewer(routes)
    }

    pub fn viewer(self, routes: Routes) -> Self {
        self.add(Some(Role::Viewer), false, routes)
    }

    pub fn operator(self, routes: Routes) -> Self {
        self.add(Some(Role::Operator), false, routes)
    }

    pub fn administrator(self, routes: Routes) -> Self {
        self.add(Some(Role::Administrator), false, routes)
    }

    /// For an operation that shows rows or values. It is audited even if it only reads.
    pub fn shows_data(self, role: Role, routes: Routes) -> Self {
        self.add(Some(role), true, routes)
    }

    fn add(mut self, role: Option<Role>, shows_data: bool, (schemas, paths, handlers): Routes) -> Self {
        self.schemas.extend(schemas.into_iter().map(|(name, schema)| (name, json!(schema))));
        for (path, item) in paths.paths {
            let (mut actions, described) = (HashMap::new(), self.paths.entry(path.clone()).or_insert(json!({})));
            for (method, mut operation) in json!(item).as_object().cloned().unwrap_or_default() {
                let summary = operation["summary"].as_str().unwrap_or(&method).trim_end_matches('.').to_owned();
                complete(&mut operation, &method, &path, role);
                described[method.as_str()] = operation;
                actions.insert(method, summary);
            }
            let handlers = match role {
                Some(role) => {
                    let state = (self.app.clone(), Arc::new(Rule { role, shows_data, actions }));
                    handlers.clone().route_layer(from_fn_with_state(state, gate))
                }
                None => handlers.clone(),
            };
            self.router = self.router.route(&path, handlers);
        }
        self
    }

    pub(super) fn finish(self) -> Router {
        let cookie = self.app.cookie_name(crate::access::SESSION);
        let description = json!({
            "openapi": "3.1.0",
            "info": {"title": "transship", "version": env!("CARGO_PKG_VERSION"), "description": INTRODUCTION},
            "security": [{"token": []}, {"session": []}],
            "paths": self.paths,
            "components": {
                "schemas": self.schemas,
                "securitySchemes": {
                    "token": {"type": "http", "scheme": "bearer"},
                    "session": {"type": "apiKey", "in": "cookie", "name": cookie},
                },
            },
        });
        self.app.description.get_or_init(|| description.to_string());
        self.router.fallback(unknown_path).method_not_allowed_fallback(unknown_method).with_state(self.app)
    }
}

async fn unknown_path(State(app): State<App>, headers: HeaderMap) -> Reply<()> {
    Caller::of(&app, &headers).await?;
    Err(Problem::not_found("the API has no such path").hint("/api/openapi.json lists them all"))
}

async fn unknown_method(State(app): State<App>, headers: HeaderMap) -> Reply<()> {
    Caller::of(&app, &headers).await?;
    Err(Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this path does not take that method"))
}

/// Adds what follows from an operation's path and role.
fn complete(operation: &mut Value, method: &str, path: &str, role: Option<Role>) {
    let segments: Vec<&str> = path.split('/').filter(|segment| !["", "api"].contains(segment)).collect();
    let area = segments.get(2).filter(|_| segments.get(1) == Some(&"{env}")).or(segments.first());
    operation["tags"] = json!([area]);
    let id = format!("{method}_{}", segments.join("_")).replace("environments_{env}", "environment");
    operation["operationId"] = id.replace(['{', '}'], "").replace(['-', '.'], "_").into();

    let mut parameters = operation["parameters"].as_array().cloned().unwrap_or_default();
    for name in segments.iter().filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}')) {
        if !parameters.iter().any(|known| known["name"] == name && known["in"] == "path") {
            parameters.push(json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}));
        }
    }
    operation["parameters"] = parameters.into();

    let mut refusals = vec![("4XX", "The request is wrong, comes at the wrong moment, or a remote system has failed")];
    match role {
        Some(role) => {
            operation["security"] = json!([{"token": []}, {"session": []}]);
            operation["x-role"] = role.name().into();
            refusals.extend([("401", "Not signed in"), ("403", "Not the caller's role or environment")]);
        }
        None => operation["security"] = json!([]),
    }
    let content = json!({"application/json": {"schema": {"$ref": "#/components/schemas/Problem"}}});
    for (status, description) in refusals {
        operation["responses"][status] = json!({"description": description, "content": content});
    }
}
