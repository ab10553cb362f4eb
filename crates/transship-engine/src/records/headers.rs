//! The headers of a result that a command has caused.

use serde_json::{Map, Value};

/// Before the name of a command's header, where the scrape has one of that name too.
const PREFIX: &str = "command-";
const CORRELATION: &str = ":correlation_id";

/// The scrape's, and the command's beside them. A broker's other properties, such as Kafka's key, are about the command
/// alone.
pub fn joined(of_scrape: String, of_command: &str) -> String {
    if of_command.is_empty() {
        return of_scrape;
    }
    let [mut all, more] =
        [&of_scrape, of_command].map(|text| serde_json::from_str::<Map<String, Value>>(text).unwrap_or_default());
    let travels = |name: &str| !name.starts_with(':') || name.starts_with("::") || name == CORRELATION;
    for (name, value) in more.into_iter().filter(|(name, _)| travels(name)) {
        let is_taken = all.get(&name).is_some_and(|own| *own != value);
        all.insert(if is_taken { format!("{PREFIX}{}", name.strip_prefix(':').unwrap_or(&name)) } else { name }, value);
    }
    if all.is_empty() { String::new() } else { Value::Object(all).to_string() }
}
