//! From what an identity provider says of a person to their name and role.

use std::collections::BTreeSet;

use serde_json::Value;
use transship_core::{Error, Result};
use transship_engine::{OidcOptions, RoleRule};
use transship_store::Grant;

pub struct Identity {
    /// Never another person's, unlike a name or an address.
    pub subject: String,
    pub name: String,
    /// `None` if no rule lets them in.
    pub grant: Option<Grant>,
}

pub fn check_rules(rules: &[RoleRule]) -> Result<()> {
    let is_whole = |rule: &RoleRule| {
        (rule.group.is_some() || rule.email.is_some()) && rule.role.is_some() && !rule.environments.is_empty()
    };
    let message = match rules.iter().position(|rule| !is_whole(rule)) {
        Some(at) => format!("rule {} of server.oidc.roles needs `group` or `email`, `role` and `environments`", at + 1),
        None if rules.is_empty() => "server.oidc has no `roles`, so nobody could sign in".to_owned(),
        None => return Ok(()),
    };
    Err(Error::usage(message).hint("write each like {group: consultants, role: operator, environments: [acme]}"))
}

fn fits(pattern: &str, email: &str) -> bool {
    match pattern.strip_prefix("*@") {
        Some(domain) => email.rsplit_once('@').is_some_and(|(_, own)| own.eq_ignore_ascii_case(domain)),
        None => email.eq_ignore_ascii_case(pattern),
    }
}

/// The highest role, in the environments of the rules that give that role.
fn grant_of(rules: &[&RoleRule]) -> Option<Grant> {
    let role = rules.iter().filter_map(|rule| rule.role).max()?;
    let names: BTreeSet<String> =
        rules.iter().filter(|rule| rule.role == Some(role)).flat_map(|rule| rule.environments.clone()).collect();
    let has_all = names.contains("all") || names.contains("*");
    Some(Grant { role, environments: (!has_all).then_some(names) })
}

fn groups_in<'a>(claims: &'a Value, claim: &str) -> Vec<&'a str> {
    match claims.get(claim).or_else(|| claim.split('.').try_fold(claims, |object, key| object.get(key))) {
        Some(Value::Array(groups)) => groups.iter().filter_map(Value::as_str).collect(),
        one => one.and_then(Value::as_str).into_iter().collect(),
    }
}

impl Identity {
    /// `claims` are those of the ID token, and of the user info.
    pub fn of(options: &OidcOptions, subject: &str, claims: &[Value]) -> Self {
        // Some providers let people type any address.
        let mut verified = claims.iter().filter(|set| set["email_verified"] == true || set["email_verified"] == "true");
        let email = verified.find_map(|set| set["email"].as_str());
        let claim = options.groups_claim.as_deref().unwrap_or("groups");
        let groups: Vec<&str> = claims.iter().flat_map(|set| groups_in(set, claim)).collect();
        let applies = |rule: &&RoleRule| {
            rule.group.as_deref().is_none_or(|group| groups.contains(&group))
                && rule.email.as_deref().is_none_or(|pattern| email.is_some_and(|email| fits(pattern, email)))
        };
        let name = email.or_else(|| claims.iter().find_map(|set| set["preferred_username"].as_str()));
        Self {
            subject: format!("{} {subject}", options.issuer),
            name: name.unwrap_or(subject).to_owned(),
            grant: grant_of(&options.roles.iter().filter(applies).collect::<Vec<_>>()),
        }
    }
}
