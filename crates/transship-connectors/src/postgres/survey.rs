//! Chooses how each column is read: passed through, decoded, or as text where Arrow lacks some of its values.

use arrow_schema::{DataType, Field};
use transship_core::{Result, tag, widen};

use super::SYSTEM;
use super::catalog::Column;
use super::session::{Session, get};
use super::types::TypeName;
use crate::sql::{self, quote};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// Not selected.
    Unread,
    Native,
    Decoded,
    /// Decoded, but with numbers as they are written.
    Written,
}

/// What a column's values show.
#[derive(Debug, Clone, Copy, Default)]
struct Findings {
    /// An array has several dimensions, or does not start at 1.
    odd_arrays: bool,
    /// An infinity, a NaN, the time 24:00, or a timestamp beyond Arrow's last.
    odd_values: bool,
    whole_digits: u32,
    scale: u32,
}

pub struct Plan {
    column: Column,
    type_name: TypeName,
    route: Route,
    findings: Findings,
}

impl Plan {
    pub fn new(column: Column, route: Route) -> Self {
        Self { type_name: TypeName::parse(&column.type_name), column, route, findings: Findings::default() }
    }

    /// Starts from what an earlier read found, as the column that it made shows.
    pub fn recall(&mut self, earlier: &Field) {
        let scalar = if let DataType::List(item) = earlier.data_type() { item } else { earlier };
        self.findings.odd_arrays = self.type_name.is_array && earlier.data_type() == &DataType::Utf8;
        match *scalar.data_type() {
            DataType::Utf8 => self.findings.odd_values = self.oddity().is_some(),
            DataType::Decimal128(digits, scale) => {
                let scale = u32::from(scale.unsigned_abs());
                (self.findings.whole_digits, self.findings.scale) = (u32::from(digits).saturating_sub(scale), scale);
            }
            _ => {}
        }
    }

    fn is_decoded(&self) -> bool {
        matches!(self.route, Route::Decoded | Route::Written)
    }

    /// Whether there is no type to guess without a look at some values.
    pub fn needs_sample(&self) -> bool {
        self.route == Route::Decoded && self.type_name.base == "numeric" && self.type_name.scalar("").is_none()
    }

    /// The condition for an odd value `x`.
    fn oddity(&self) -> Option<&'static str> {
        match self.type_name.base.as_str() {
            "numeric" => Some("scale(x) is null and x is not null"),
            "date" => Some("not isfinite(x)"),
            "time without time zone" => Some("x = '24:00'"),
            base if base.starts_with("timestamp") => Some("not isfinite(x) or x >= '294247-01-10'"),
            _ => None,
        }
    }

    pub fn can_surprise(&self) -> bool {
        self.is_decoded() && (self.type_name.is_array || self.oddity().is_some())
    }

    /// An aggregate for the four [`Findings`].
    fn measures(&self) -> String {
        let name = quote(&self.column.name);
        let over_values = |measure: Option<&str>| match measure {
            None => "0".to_owned(),
            Some(measure) if self.type_name.is_array => {
                format!("max((select max(({measure})::int) from unnest({name}) as each (x)))")
            }
            Some(measure) => format!("max((select ({measure})::int from (select {name}) as each (x)))"),
        };
        let odd_arrays = if self.type_name.is_array {
            format!("max((array_ndims({name}) > 1 or array_lower({name}, 1) <> 1)::int)")
        } else {
            "0".to_owned()
        };
        let digits = ["length(ltrim(trunc(abs(x))::text, '0'))", "scale(x)"]
            .map(|measure| over_values(self.needs_sample().then_some(measure)));
        format!("array[{odd_arrays}, {}, {}]", over_values(self.oddity()), digits.join(", "))
    }

    /// The field, and the expression that selects its values.
    pub fn reading(&self) -> (Field, String) {
        let (name, quoted) = (&self.column.name, quote(&self.column.name));
        let Findings { odd_arrays, odd_values, whole_digits, scale } = self.findings;
        let inferred = || {
            widen::decimal(whole_digits, scale)
                .filter(|_| self.needs_sample())
                .map(|decimal| Field::new(name, decimal, true))
        };
        let (field, expression) = match self.type_name.scalar(name).or_else(inferred).filter(|_| !odd_values) {
            _ if self.route == Route::Unread => {
                return (Field::new(name, DataType::Null, true), "null::text".to_owned());
            }
            _ if self.route == Route::Native => (tag::native(name, SYSTEM, &self.column.type_name), quoted),
            _ if odd_arrays => (tag::text(name), format!("{quoted}::text")),
            Some(scalar) => (self.type_name.column(scalar), quoted),
            None => (
                self.type_name.column(self.type_name.as_text(name)),
                format!("{quoted}::text{}", if self.type_name.is_array { "[]" } else { "" }),
            ),
        };
        (tag::with_origin(field, SYSTEM, &self.column.type_name).with_nullable(!self.column.not_null), expression)
    }
}

/// Has the server look at the rows of `relation`, all or some.
pub fn examine(session: &Session, relation: &str, limit: Option<usize>, plans: &mut [Plan]) -> Result<()> {
    let is_examined = |plan: &&mut Plan| if limit.is_some() { plan.needs_sample() } else { plan.can_surprise() };
    let mut plans: Vec<&mut Plan> = plans.iter_mut().filter(is_examined).collect();
    if plans.is_empty() {
        return Ok(());
    }
    let (measures, names) =
        (sql::list(&plans, |plan| plan.measures()), sql::list(&plans, |plan| quote(&plan.column.name)));
    let limit = limit.map_or(String::new(), |rows| format!("limit {rows}"));
    for row in
        session.query(&format!("select {measures} from (select {names} from {relation} {limit}) as examined"), &[])?
    {
        for (index, plan) in plans.iter_mut().enumerate() {
            let found: Vec<Option<i32>> = get(&row, index)?;
            let [odd_arrays, odd_values, whole_digits, scale] =
                std::array::from_fn(|at| found.get(at).copied().flatten().unwrap_or(0).unsigned_abs());
            let known = plan.findings;
            plan.findings = Findings {
                odd_arrays: known.odd_arrays || odd_arrays > 0,
                odd_values: known.odd_values || odd_values > 0,
                whole_digits: known.whole_digits.max(whole_digits),
                scale: known.scale.max(scale),
            };
        }
    }
    Ok(())
}
