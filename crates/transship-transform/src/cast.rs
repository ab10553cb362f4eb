//! Casts that keep every value or fail. Arrow's own casts round, truncate and wrap.

use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, ListArray, StringArray, StructArray, new_null_array};
use arrow_schema::{DataType, Field, Fields, TimeUnit};
use transship_core::column_type::describe;
use transship_core::{Error, Kind, Result, excerpt, names, tag};
use transship_formats::json;
use transship_formats::value::number::Notation;
use transship_formats::value::{self, Column, Latitude, Renderer, Spelling, Style, moment};

/// A value that `to` does not hold is an error of kind [`Kind::Unfit`] that names its row.
pub fn cast(array: &ArrayRef, from: &Field, to: &Field, latitude: Latitude) -> Result<ArrayRef> {
    if tag::is_vacant(to) && array.logical_null_count() < array.len() {
        let row = (0..array.len()).find(|row| array.is_valid(*row)).unwrap_or(0);
        return Err(Error::new(Kind::Unfit, "the column has no type yet").in_column(to.name()).in_batch_row(row));
    }
    if tag::same_type(from, to) {
        return Ok(array.clone());
    }
    if array.logical_null_count() == array.len() {
        return Ok(new_null_array(to.data_type(), array.len()));
    }
    let cast = match (from.data_type(), to.data_type()) {
        (DataType::Struct(from), DataType::Struct(to)) => cast_struct(array.as_struct(), from, to, latitude),
        // An object without keys has no struct type of its own, and is read as JSON.
        (DataType::Utf8, DataType::Struct(to)) if tag::is_json(from) => {
            empty_objects(array.as_string()).and_then(|objects| cast_struct(&objects, &Fields::empty(), to, latitude))
        }
        (DataType::List(from), DataType::List(to)) => cast_list(array.as_list(), from, to, latitude),
        (DataType::Utf8, DataType::List(to)) => {
            split_arrays(array.as_string()).and_then(|lists| cast_list(&lists, &tag::json(""), to, latitude))
        }
        (DataType::Timestamp(from, zone), DataType::Timestamp(unit, other))
            if zone.is_some() == other.is_some() || latitude == Latitude::Declared =>
        {
            rescale(array, *from, *unit).and_then(|ticks| arrow_cast::cast(&ticks, to.data_type()).map_err(|_| 0))
        }
        (source, target) if keeps_or_nulls(source, target, latitude) && !tag::is_json(to) => {
            let cast = arrow_cast::cast(array, target)?;
            let lost = || (0..array.len()).find(|row| cast.is_null(*row) && array.is_valid(*row)).unwrap_or(0);
            if cast.null_count() > array.null_count() { Err(lost()) } else { Ok(cast) }
        }
        _ => through_text(array, from, to, latitude)?,
    };
    cast.or_else(|row| {
        let shown = excerpt(Renderer::new(from, array, Style::Plain)?.get(row, &mut Vec::new()).unwrap_or_default());
        Err(Error::new(Kind::Unfit, format!("{shown} is not {}", describe(to))).in_column(to.name()).in_batch_row(row))
    })
}

/// The array, or the first row that does not fit.
type Outcome = Result<ArrayRef, usize>;

/// Whether Arrow's cast gives either the same value or a null.
fn keeps_or_nulls(from: &DataType, to: &DataType, latitude: Latitude) -> bool {
    match (from, to) {
        (DataType::Decimal128(_, from), DataType::Decimal128(_, to)) => to >= from,
        (DataType::Float16, DataType::Float32 | DataType::Float64) | (DataType::Float32, DataType::Float64) => true,
        (DataType::FixedSizeBinary(_), DataType::Binary) => true,
        (DataType::Binary, DataType::Utf8) => latitude > Latitude::Inferred,
        (from, DataType::Decimal128(_, scale)) => from.is_integer() && *scale >= 0,
        (from, to) => from.is_integer() && to.is_integer(),
    }
}

fn rescale(array: &ArrayRef, from: TimeUnit, to: TimeUnit) -> Outcome {
    let (from, to) = (moment::per_second(from), moment::per_second(to));
    let convert = |ticks: i64| {
        if to >= from { ticks.checked_mul(to / from) } else { (ticks % (from / to) == 0).then(|| ticks / (from / to)) }
    };
    let ticks = arrow_cast::cast(array, &DataType::Int64).map_err(|_| 0usize)?;
    let ticks = ticks.as_primitive::<Int64Type>();
    let first_lost =
        |()| ticks.iter().position(|ticks| ticks.is_some_and(|ticks| convert(ticks).is_none())).unwrap_or(0);
    Ok(Arc::new(ticks.try_unary::<_, Int64Type, ()>(|ticks| convert(ticks).ok_or(())).map_err(first_lost)?))
}

fn cast_child(array: &ArrayRef, from: &Field, to: &Field, latitude: Latitude) -> Outcome {
    cast(array, from, to, latitude).map_err(|error| error.batch_row().unwrap_or(0))
}

fn cast_struct(array: &StructArray, from: &Fields, to: &Fields, latitude: Latitude) -> Outcome {
    let first_value = || (0..array.len()).find(|row| array.is_valid(*row)).unwrap_or(0);
    let sources = names::line_up(&names::of(to), &names::of(from));
    if sources.iter().flatten().count() < from.len() {
        return Err(first_value());
    }
    let column = |(source, field): (Option<usize>, &Arc<Field>)| match source {
        Some(source) => cast_child(array.column(source), &from[source], field, latitude),
        None => Ok(new_null_array(field.data_type(), array.len())),
    };
    let columns = sources.into_iter().zip(to).map(column).collect::<Result<_, _>>()?;
    Ok(Arc::new(StructArray::try_new(to.clone(), columns, array.nulls().cloned()).map_err(|_| first_value())?))
}

fn cast_list(array: &ListArray, from: &Field, to: &Arc<Field>, latitude: Latitude) -> Outcome {
    let row_of =
        |item: usize| array.offsets().partition_point(|start| *start as usize <= item).clamp(1, array.len()) - 1;
    let items = cast_child(array.values(), from, to, latitude).map_err(row_of)?;
    let first_null = (0..items.len()).find(|item| !to.is_nullable() && items.is_null(*item)).unwrap_or(0);
    let list = ListArray::try_new(to.clone(), array.offsets().clone(), items, array.nulls().cloned());
    Ok(Arc::new(list.map_err(|_| row_of(first_null))?))
}

fn empty_objects(texts: &StringArray) -> Result<StructArray, usize> {
    let is_empty = |text: &str| text.bytes().filter(|byte| !byte.is_ascii_whitespace()).eq(*b"{}");
    let other = texts.iter().position(|text| text.is_some_and(|text| !is_empty(text)));
    other.map_or_else(|| Ok(StructArray::new_empty_fields(texts.len(), texts.nulls().cloned())), Err)
}

/// Makes lists of JSON values from texts that are JSON arrays.
fn split_arrays(texts: &StringArray) -> Result<ListArray, usize> {
    let mut lists = ListBuilder::new(StringBuilder::new());
    for (row, text) in texts.iter().enumerate() {
        let elements = text.map(|text| json::elements(text.as_bytes()).ok_or(row)).transpose()?;
        lists.append_option(elements.map(|elements| {
            elements.into_iter().map(|element| str::from_utf8(element).ok().filter(|text| *text != "null"))
        }));
    }
    Ok(lists.finish())
}

/// Printing is exact and parsing refuses what it would alter, so this needs no rule for each pair of types.
fn through_text(array: &ArrayRef, from: &Field, to: &Field, latitude: Latitude) -> Result<Outcome> {
    let parses_json = tag::is_json(to) && tag::is_plain_text(from) && latitude > Latitude::Inferred;
    let style = if tag::is_json(to) && !parses_json { Style::Json } else { Style::Plain };
    let values = Renderer::new(from, array, style)?;
    // In text, `12E3` is a code.
    let numbers =
        if latitude == Latitude::Declared || tag::is_plain_text(from) { Notation::Plain } else { Notation::Json };
    let mut column =
        Column::new(to, Spelling { latitude: latitude.max(Latitude::Given), numbers, ..Spelling::default() });
    let (unquotes, trims) = (tag::is_json(from), latitude == Latitude::Declared && !column.is_text());
    let (mut printed, mut unquoted) = (Vec::new(), Vec::new());
    for row in 0..array.len() {
        let text =
            values.get(row, &mut printed).map(|text| if unquotes { json::unquote(text, &mut unquoted) } else { text });
        match text.map(|text| if trims { value::trim(text) } else { text }) {
            None => column.push_null(),
            Some([]) if trims => column.push_null(),
            Some(text) if (!parses_json || json::is_valid(text)) && column.push(text) => {}
            Some(_) => return Ok(Err(row)),
        }
    }
    column.finish().map(Ok)
}

#[cfg(test)]
mod tests {
    use arrow_array::{Decimal128Array, Float64Array, Int64Array, StringArray, TimestampNanosecondArray};

    use super::*;

    fn first_unfit(array: impl Array + 'static, to: DataType) -> Option<usize> {
        let from = Field::new("x", array.data_type().clone(), true);
        cast(&(Arc::new(array) as ArrayRef), &from, &Field::new("x", to, true), Latitude::Given).err()?.batch_row()
    }

    #[test]
    fn refuses_the_first_value_that_would_change() {
        assert_eq!(first_unfit(Int64Array::from(vec![1, 1 << 31]), DataType::Int32), Some(1));
        assert_eq!(first_unfit(Int64Array::from(vec![1 << 53, (1 << 53) + 1]), DataType::Float64), Some(1));
        assert_eq!(first_unfit(Float64Array::from(vec![2.0, 2.5]), DataType::Int64), Some(1));
        assert_eq!(first_unfit(StringArray::from(vec!["42", "0042"]), DataType::Int64), Some(1));
        let cents = Decimal128Array::from(vec![1230, 1234]).with_precision_and_scale(18, 3).unwrap();
        assert_eq!(first_unfit(cents, DataType::Decimal128(10, 2)), Some(1));
        let micros = DataType::Timestamp(TimeUnit::Microsecond, None);
        assert_eq!(first_unfit(TimestampNanosecondArray::from(vec![-1000, 1001]), micros), Some(1));
    }
}
