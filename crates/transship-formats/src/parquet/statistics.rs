//! Passes over row groups whose statistics show that they have no wanted row.

use arrow_schema::Schema;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::Type;
use parquet::file::metadata::RowGroupMetaData;
use transship_core::{Condition, names};

use crate::bounds;

/// `schema` has the file's top-level columns, in order.
pub fn may_meet(condition: &Condition, schema: &Schema, group: &RowGroupMetaData) -> bool {
    let verdict = || {
        let root = names::line_up(&[&condition.column], &names::of(schema.fields()))[0]?;
        let (field, stored) = (schema.field(root), group.schema_descr());
        let leaf = (0..stored.num_columns()).find(|leaf| stored.get_column_root_idx(*leaf) == root)?;
        let statistics = group.column(leaf).statistics()?;
        // Early writers ordered bytes as if they were signed.
        let is_sound = !statistics.is_min_max_deprecated() && statistics.physical_type() != Type::INT96;
        if !is_sound || field.data_type().is_nested() || (condition.or_unknown && statistics.null_count_opt()? > 0) {
            return None;
        }
        let converter = StatisticsConverter::from_column_index(leaf, field, stored).ok()?;
        let (least, most) = (converter.row_group_mins([group]).ok()?, converter.row_group_maxes([group]).ok()?);
        Some(bounds::may_meet(condition, field, &least, &most))
    };
    verdict().unwrap_or(true)
}
