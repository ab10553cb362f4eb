//! What AWS's own tools would use: the `AWS_*` variables, and beneath them a profile in `~/.aws`.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use configparser::ini::Ini;
use transship_core::{Error, Kind, Result};

/// By their names in lower case, which are `object_store`'s too.
pub type Variables = BTreeMap<String, String>;

const KEYS: [&str; 3] = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"];
/// A profile with one of these gets its keys from a program or a service.
const OTHER_LOGINS: [&str; 5] = ["role_arn", "sso_session", "sso_start_url", "login_session", "credential_process"];

/// The environment variables that start with `prefix` and are not empty.
pub(crate) fn environment(prefix: &str) -> Variables {
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        Some((name.into_string().ok()?.to_ascii_lowercase(), value.into_string().ok()?))
    };
    std::env::vars_os().filter_map(text).filter(|(name, value)| name.starts_with(prefix) && !value.is_empty()).collect()
}

fn section(path: Option<PathBuf>, titles: &[&str]) -> Result<HashMap<String, String>> {
    let Some(path) = path.filter(|path| path.exists()) else { return Ok(HashMap::new()) };
    let text = std::fs::read_to_string(&path)
        .map_err(|cause| Error::io("read", path.display(), cause).with_kind(Kind::Usage))?;
    let mut ini = Ini::new_cs();
    // Indented lines belong to the setting above them, and a key may have a `#` in it.
    ini.set_multiline(true);
    ini.set_inline_comment_symbols(Some(&[]));
    let mut sections = ini.read(text.trim_start_matches('\u{feff}').to_owned()).map_err(|_| {
        Error::usage(format!("{} is not an INI file", path.display())).hint("write it with `aws configure`")
    })?;
    let settings = titles.iter().filter_map(|title| sections.remove(*title)).flatten();
    Ok(settings
        .filter_map(|(name, value)| Some((name.to_lowercase(), value.filter(|text| !text.is_empty())?)))
        .collect())
}

fn profile(name: &str, variables: &Variables) -> Result<HashMap<String, String>> {
    let path = |variable: &str, file: &str| {
        variables.get(variable).map(PathBuf::from).or_else(|| Some(dirs::home_dir()?.join(".aws").join(file)))
    };
    let mut settings = section(path("aws_config_file", "config"), &[name, &format!("profile {name}")])?;
    settings.extend(section(path("aws_shared_credentials_file", "credentials"), &[name])?);
    Ok(settings)
}

/// A profile that is needed and has no keys is refused, so that the machine's role never acts in its place.
pub fn variables(needs_keys: bool) -> Result<Variables> {
    let mut variables = environment("aws_");
    let has_any = |variables: &Variables, names: &[&str]| names.iter().any(|name| variables.contains_key(*name));
    let needs_keys = needs_keys && !has_any(&variables, &[KEYS[0], KEYS[1], "aws_web_identity_token_file"]);
    let named = variables.get("aws_profile").or(variables.get("aws_default_profile")).cloned();
    let name = named.as_deref().unwrap_or("default");
    let mut profile = match profile(name, &variables) {
        Err(error) if needs_keys => return Err(error),
        profile => profile.unwrap_or_default(),
    };
    if needs_keys {
        let other_login = OTHER_LOGINS.into_iter().find(|login| profile.contains_key(*login));
        if other_login.is_some() || (named.is_some() && !profile.contains_key(KEYS[0])) {
            let why = other_login.map_or("is missing or has no keys".to_owned(), |login| format!("uses {login}"));
            return Err(Error::usage(format!("the AWS profile {name:?} {why}"))
                .hint("only keys that are written in ~/.aws/credentials or ~/.aws/config are read")
                .hint("`aws configure export-credentials --format env` prints any profile's keys as variables"));
        }
        variables.remove(KEYS[2]);
        variables.extend(KEYS.into_iter().filter_map(|key| profile.remove_entry(key)));
    }
    for (setting, names) in
        [("region", ["aws_region", "aws_default_region"]), ("endpoint_url", ["aws_endpoint_url", "aws_endpoint"])]
    {
        if !has_any(&variables, &names) {
            variables.extend(profile.remove(setting).map(|value| (names[0].to_owned(), value)));
        }
    }
    Ok(variables)
}
