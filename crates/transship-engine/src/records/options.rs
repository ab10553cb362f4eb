//! The option `records`.

use std::borrow::Cow;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::{Deserialize, Deserializer, de};
use transship_connectors::singer::Config;
use transship_core::{Error, Result};
use transship_transform::patch::{Json, JsonType, Upgrade};

/// How a stream's records are kept.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RecordsOptions {
    /// The stream of the same source that brings commands.
    pub commands: Option<String>,
    /// A number or a moment that grows with each scrape of a record, so that an older one that comes late does not win.
    pub version: Option<String>,
    /// The changes, in order, that bring an old record and its fixes to today's shape.
    pub upgrades: Vec<UpgradeOptions>,
}

/// One change of shape. Fields are named by their paths, such as `terms.*.party`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UpgradeOptions {
    /// For each field, its new name in the same object.
    pub rename: IndexMap<String, String>,
    /// For each field, its new path.
    #[serde(rename = "move")]
    pub moves: IndexMap<String, String>,
    /// For each field, its value where it is absent.
    #[schemars(with = "Option<IndexMap<String, serde_json::Value>>")]
    pub default: Config,
    /// For each field, its new type: `text`, `integer`, `number`, `boolean` or `list`.
    pub retype: IndexMap<String, JsonType>,
}

impl RecordsOptions {
    pub(super) fn upgrades(&self) -> Result<Vec<Upgrade>> {
        let mut upgrades: Vec<Upgrade> = Vec::new();
        for UpgradeOptions { rename, moves, default, retype } in &self.upgrades {
            let filled = |(path, value): (&String, &serde_json::Value)| {
                Upgrade::default(path, Json::parse(value.to_string().as_bytes())?)
            };
            let own = (rename.iter().map(|(path, name)| Upgrade::rename(path, name)))
                .chain(moves.iter().map(|(from, to)| Upgrade::moving(from, to)))
                .chain(default.values.iter().map(filled))
                .chain(retype.iter().map(|(path, kind)| Upgrade::retype(path, *kind)));
            for upgrade in own {
                let upgrade = upgrade.map_err(|error| error.with_kind(transship_core::Kind::Usage))?;
                upgrades.iter().try_for_each(|earlier| upgrade.check_after(earlier))?;
                upgrades.push(upgrade);
            }
        }
        Ok(upgrades)
    }
}

/// Whether a stream's records are kept, and how.
#[derive(Debug, Clone, Default)]
pub struct Keeping(pub Option<RecordsOptions>);

impl Keeping {
    pub(crate) fn is_on(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn validate(&self, options: &crate::StreamOptions) -> Result<()> {
        let Some(records) = &self.0 else { return Ok(()) };
        if options.mode == Some(transship_core::Mode::Replace) {
            return Err(Error::usage("`records` cannot replace, since only the records that have changed leave")
                .hint("leave `mode` out, so that they are merged by their key"));
        }
        records.upgrades().map(drop)
    }
}

impl JsonSchema for Keeping {
    fn schema_name() -> Cow<'static, str> {
        "Keeping".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let mut schema = RecordsOptions::json_schema(generator);
        schema.insert("type".to_owned(), serde_json::json!(["object", "boolean"]));
        schema
    }
}

impl<'de> Deserialize<'de> for Keeping {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct SwitchOrOptions;

        impl<'de> de::Visitor<'de> for SwitchOrOptions {
            type Value = Keeping;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("`true`, or settings like {commands: fixes}")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Keeping, E> {
                let is_on = transship_formats::value::boolean(text.as_bytes());
                let is_on = is_on.ok_or_else(|| E::invalid_type(de::Unexpected::Str(text), &self))?;
                Ok(Keeping(is_on.then(RecordsOptions::default)))
            }

            fn visit_map<M: de::MapAccess<'de>>(self, map: M) -> Result<Keeping, M::Error> {
                RecordsOptions::deserialize(MapAccessDeserializer::new(map)).map(|options| Keeping(Some(options)))
            }
        }

        deserializer.deserialize_any(SwitchOrOptions)
    }
}
