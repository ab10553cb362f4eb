//! Rejects for a page. Nothing here takes longer as they pile up.

use indexmap::IndexMap;
use serde::Serialize;
use transship_core::{Result, UNREAD};
use transship_store::{KeptReject, OTHER_CAUSES, StreamId};
use utoipa::ToSchema;

use super::Rejects;
use crate::rejects::Reject;
use crate::shown::{BRIEF_BYTES, FULL_BYTES, PAGE_BYTES, ShownValue};

#[derive(Debug, Serialize, ToSchema)]
pub struct RejectSummary {
    #[serde(flatten)]
    pub id: StreamId,
    pub count: i64,
    /// The commonest first.
    pub causes: Vec<RejectCause>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct RejectCause {
    /// Chooses these rejects in other operations.
    pub cause: String,
    /// Their error, with `…` for what differs from row to row.
    pub error: String,
    pub column: Option<String>,
    pub count: i64,
}

type Values = IndexMap<String, Option<ShownValue>>;

#[derive(Debug, Serialize, ToSchema)]
pub struct ShownReject {
    pub id: i64,
    #[serde(flatten)]
    pub stream: StreamId,
    /// In UTC, as ISO 8601.
    pub rejected_at: String,
    pub error: ShownValue,
    pub column: Option<String>,
    /// Its place in the source.
    pub at: String,
    /// Its step has `protect` or `reveal`, so its values are withheld unless they were revealed.
    pub protected: bool,
    /// Null where they are withheld. A row whose values cannot be told apart has its text under `_unread`.
    #[schema(value_type = Option<Object>)]
    pub values: Option<Values>,
    /// The values that mending has changed, as they were.
    #[schema(value_type = Object)]
    pub originals: Values,
    /// How often it was mended.
    pub version: u32,
    pub mended_by: Option<String>,
    /// It only waits for a row that it refers to.
    pub waits: bool,
    /// Nobody has said yet whether the API made its record.
    pub in_doubt: bool,
    /// Somebody has, and a retry finishes it.
    pub settled: bool,
    /// It is part of a retry that has not finished, and cannot be mended.
    pub being_retried: bool,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct RejectPage {
    /// On all pages together.
    pub count: i64,
    pub rejects: Vec<ShownReject>,
    /// The `after` of the next page, if there is one.
    pub next: Option<i64>,
}

/// Its values, and the originals of those that were mended.
fn values(reject: &Reject, most_bytes: usize) -> Result<(Values, Values)> {
    let (now, shown) = (Reject::values(&reject.row)?, |json: &str| ShownValue::of_json(json, most_bytes));
    let mut values: Values = now.iter().map(|(name, value)| (name.clone(), shown(value.get()))).collect();
    for name in reject.shape.columns.keys().filter(|_| now.contains_key(UNREAD)) {
        values.entry(name.clone()).or_default();
    }
    let Some(mended) = &reject.mended else { return Ok((values, Values::new())) };
    let before = Reject::values(&mended.original)?;
    let earlier = |name: &String| before.get(name).map_or("null", |value| value.get());
    let changed = now.iter().filter(|(name, value)| earlier(name) != value.get());
    Ok((values, changed.map(|(name, _)| (name.clone(), shown(earlier(name)))).collect()))
}

impl ShownReject {
    pub(super) fn new(kept: &KeptReject, most_bytes: usize, is_revealed: bool) -> Result<Self> {
        let mut reject = Reject::of(kept)?;
        if !is_revealed {
            reject.censor(&kept.stream.stream);
        }
        let is_shown = is_revealed || !reject.shape.is_protected;
        let (values, originals) = is_shown.then(|| values(&reject, most_bytes)).transpose()?.unzip();
        Ok(Self {
            id: kept.id,
            stream: kept.stream.clone(),
            rejected_at: kept.at.clone(),
            error: ShownValue::new(&reject.error, most_bytes),
            protected: reject.shape.is_protected,
            values,
            originals: originals.unwrap_or_default(),
            version: reject.version(),
            mended_by: reject.mended.map(|mended| mended.by),
            column: reject.column,
            at: reject.at,
            waits: reject.waits,
            in_doubt: reject.in_doubt && !reject.is_settled,
            settled: reject.is_settled,
            being_retried: kept.is_being_retried,
        })
    }
}

impl Rejects<'_> {
    /// Each cause is told in the words of its first reject.
    pub fn summary(&self) -> Result<Vec<RejectSummary>> {
        let (state, mut all) = (self.home.state_or_new()?, Vec::new());
        for (id, count) in &self.streams {
            let mut causes = Vec::new();
            for (cause, count) in state.reject_causes(id)? {
                let Some(first) = state.reject_ids(id, Some(cause), 0, 1)?.pop() else { continue };
                let Some(kept) = state.reject(first)? else { continue };
                let mut reject = Reject::of(&kept)?;
                reject.error = reject.cause();
                reject.censor(&id.stream);
                let (error, column) = if cause == OTHER_CAUSES {
                    ("other causes".to_owned(), None)
                } else {
                    (reject.error, reject.column)
                };
                causes.push(RejectCause { cause: cause.to_string(), error, column, count });
            }
            all.push(RejectSummary { id: id.clone(), count: *count, causes });
        }
        Ok(all)
    }

    /// Oldest first.
    pub fn page(&self, after: i64, most: u32) -> Result<RejectPage> {
        let (state, mut ids) = (self.home.state_or_new()?, Vec::new());
        for (id, _) in &self.streams {
            ids.extend(state.reject_ids(id, self.cause, after, most.saturating_add(1))?);
        }
        ids.sort_unstable();
        let (mut page, mut bytes) = (RejectPage { count: self.count(), rejects: Vec::new(), next: None }, 0);
        for id in ids {
            if page.rejects.len() >= most as usize || bytes > PAGE_BYTES {
                page.next = page.rejects.last().map(|last| last.id);
                break;
            }
            let Some(kept) = state.reject(id)? else { continue };
            let shown = ShownReject::new(&kept, BRIEF_BYTES, false)?;
            bytes += shown.values.iter().flat_map(IndexMap::values).map(ShownValue::weight).sum::<usize>();
            page.rejects.push(shown);
        }
        Ok(page)
    }

    pub fn show(&self, id: i64) -> Result<ShownReject> {
        ShownReject::new(&self.kept(id)?, FULL_BYTES, false)
    }

    /// Like [`Self::show`], but with the values of a protected reject too. That is audited.
    pub fn reveal(&self, id: i64) -> Result<ShownReject> {
        let kept = self.kept(id)?;
        let shown = ShownReject::new(&kept, FULL_BYTES, true)?;
        if shown.protected {
            let what = vec![format!("{} reject {id}", kept.stream)];
            self.clearance.audit(&*self.home.state_or_new()?, "reveal a reject", what, 1)?;
        }
        Ok(shown)
    }
}
