//! JSON functions that also take objects and lists, and members of objects in any letter case.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{self, Column, DFSchema, ScalarValue, TableReference};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, GetFieldAccess, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};
use datafusion::sql::sqlparser::ast::BinaryOperator;
use datafusion_functions_json::udfs;
use transship_core::{Error, Result, excerpt, names, tag};
use transship_formats::json;
use transship_formats::value::{Renderer, Style};

use crate::errors::carried;
use crate::exact::{Convert, Leeway};
use crate::kernel::{Kernel, typed};
use crate::output::{conform_array, ordinary};

pub fn functions() -> Vec<ScalarUDF> {
    // The library's own `json_get` and `json_get_int` pass numbers through floats.
    vec![
        as_json().with_aliases(["json_get_json", "json_extract"]),
        as_text().with_aliases(["json_extract_string"]),
        lookup("json_get_int", udfs::json_get_json_udf(), Some(DataType::Int64)),
        lookup("json_get_str", udfs::json_get_str_udf(), None),
        lookup("json_get_float", udfs::json_get_float_udf(), None),
        lookup("json_get_bool", udfs::json_get_bool_udf(), None),
        lookup("json_get_array", udfs::json_get_array_udf(), None),
        lookup("json_contains", udfs::json_contains_udf(), None),
        lookup("json_length", udfs::json_length_udf(), Some(DataType::Int64)).with_aliases(["json_array_length"]),
        lookup("json_object_keys", udfs::json_object_keys_udf(), None).with_aliases(["json_keys"]),
        ToJson.function(),
    ]
}

fn as_json() -> ScalarUDF {
    lookup("json_get", udfs::json_get_json_udf(), None)
}

fn as_text() -> ScalarUDF {
    lookup("json_as_text", udfs::json_as_text_udf(), None)
}

fn lookup(name: &'static str, inner: Arc<ScalarUDF>, converted: Option<DataType>) -> ScalarUDF {
    Lookup { name, inner, converted, signature: Signature::variadic_any(Volatility::Immutable) }.into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ToJson;

fn to_json(array: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    let (plain, mut printed) = (ordinary(field), Vec::new());
    let values = Renderer::new(&plain, &conform_array(array, &plain)?, Style::Json)?;
    let print = |row| values.get(row, &mut printed).map(|text| String::from_utf8_lossy(text).into_owned());
    Ok(Arc::new((0..array.len()).map(print).collect::<StringArray>()))
}

impl Kernel for ToJson {
    fn name(&self) -> String {
        "to_json".to_owned()
    }

    fn field(&self, arguments: &[FieldRef]) -> Result<Field> {
        if arguments.len() == 1 { Ok(tag::json("")) } else { Err(Error::usage("`to_json` takes one value")) }
    }

    fn apply(&self, arguments: &[ArrayRef], fields: &[FieldRef], _: &Field) -> Result<ArrayRef> {
        to_json(&arguments[0], &fields[0])
    }
}

/// One of the library's functions of a document and a path.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Lookup {
    name: &'static str,
    inner: Arc<ScalarUDF>,
    converted: Option<DataType>,
    signature: Signature,
}

/// The library gives null for a text that is not JSON.
pub fn documents(array: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    if !tag::is_plain_text(field) {
        return if tag::is_json(field) { Ok(array.clone()) } else { to_json(array, field) };
    }
    match array.as_string::<i32>().iter().flatten().find(|text| !text.is_empty() && !json::is_valid(text.as_bytes())) {
        Some(text) => Err(Error::data(format!("the SQL reads {} as JSON, which it is not", excerpt(text.as_bytes())))
            .hint("`try_cast(x as json)` gives null for such values")),
        None => Ok(array.clone()),
    }
}

/// The steps of a path such as `$.items[0].name`. Any other argument is one step.
fn steps(argument: &ColumnarValue) -> Vec<ColumnarValue> {
    let ColumnarValue::Scalar(ScalarValue::Utf8(Some(path))) = argument else { return vec![argument.clone()] };
    if !(path == "$" || path.starts_with("$.") || path.starts_with("$[")) {
        return vec![argument.clone()];
    }
    let step = |step: &str| match step.strip_suffix(']').and_then(|index| index.parse::<i64>().ok()) {
        Some(index) => ScalarValue::from(index),
        None => ScalarValue::from(step.trim_matches('"')),
    };
    path.split(['.', '[']).skip(1).map(step).map(ColumnarValue::Scalar).collect()
}

impl Lookup {
    fn inner_field(&self, arguments: &[FieldRef]) -> common::Result<FieldRef> {
        let types: Vec<DataType> =
            [DataType::Utf8].into_iter().chain(arguments[1..].iter().map(|step| step.data_type().clone())).collect();
        Ok(Arc::new(match self.inner.return_type(&types)? {
            DataType::Utf8 if self.inner.name() == "json_get_json" => tag::json(self.name),
            other => typed(other).with_name(self.name),
        }))
    }
}

impl ScalarUDFImpl for Lookup {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> common::Result<DataType> {
        common::internal_err!("the type of {} comes from its arguments' fields", self.name)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> common::Result<FieldRef> {
        let inner = self.inner_field(arguments.arg_fields)?;
        Ok(self.converted.clone().map_or(inner, |to| typed(to).with_name(self.name).into()))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> common::Result<ColumnarValue> {
        let (rows, found) = (call.number_rows, self.inner_field(&call.arg_fields)?);
        let documents = documents(&call.args[0].to_array(rows)?, &call.arg_fields[0]).map_err(carried)?;
        let args: Vec<ColumnarValue> =
            [documents.into()].into_iter().chain(call.args[1..].iter().flat_map(steps)).collect();
        let arg_fields = args.iter().map(|argument| typed(argument.data_type()).into()).collect();
        let values = self.inner.invoke_with_args(ScalarFunctionArgs {
            args,
            arg_fields,
            return_field: found.clone(),
            ..call
        })?;
        let Some(to) = self.converted.clone() else { return Ok(values) };
        let convert = Convert { to: typed(to), leeway: Leeway::Exact };
        Ok(convert.convert(&values.into_array(rows)?, &found).map_err(carried)?.into())
    }
}

/// Of a list of keys, the one that is this name in any letter case.
#[derive(Debug, PartialEq, Eq, Hash)]
struct KeyLike(String);

impl Kernel for KeyLike {
    fn field(&self, _: &[FieldRef]) -> Result<Field> {
        Ok(tag::text(""))
    }

    fn apply(&self, arguments: &[ArrayRef], _: &[FieldRef], _: &Field) -> Result<ArrayRef> {
        let wanted = self.0.to_lowercase();
        let choose = |keys: Option<ArrayRef>| {
            let keys = keys.iter().flat_map(|keys| keys.as_string::<i32>()).flatten();
            match keys.filter(|key| key.to_lowercase() == wanted).collect::<Vec<_>>()[..] {
                [first, second, ..] => {
                    Err(Error::data(format!("the SQL names a member that could be {first:?} or {second:?}"))
                        .hint(format!("choose one exactly, as in `x -> '{first}'`")))
                }
                ref found => Ok(found.first().map(|key| key.to_string())),
            }
        };
        Ok(Arc::new(arguments[0].as_list::<i32>().iter().map(choose).collect::<Result<StringArray>>()?))
    }
}

#[derive(Debug)]
pub struct MemberPlanner;

/// The member `name` of an object, which a source may have delivered typed or as JSON.
fn member(object: Expr, field: &Field, name: &str) -> Result<(Expr, Field)> {
    let DataType::Struct(members) = field.data_type() else {
        if field.data_type() != &DataType::Utf8 {
            return Err(Error::usage(format!(
                "the SQL names the member {name:?} of {:?}, which is not an object",
                field.name()
            )));
        }
        let keys = lookup("json_object_keys", udfs::json_object_keys_udf(), None).call(vec![object.clone()]);
        return Ok((as_json().call(vec![object, KeyLike(name.to_owned()).call([keys])]), tag::json(name)));
    };
    let known = names::of(members);
    let Some(found) = names::line_up(&[name], &known)[0].map(|index| &members[index]) else {
        return Err(Error::usage(format!("the SQL names the member {name:?}, which {:?} does not have", field.name()))
            .hint(names::suggest(name, &known)));
    };
    Ok((get_field(object, found.name().as_str()), found.as_ref().clone()))
}

impl ExprPlanner for MemberPlanner {
    fn plan_binary_op(&self, raw: RawBinaryExpr, _: &DFSchema) -> common::Result<PlannerResult<RawBinaryExpr>> {
        let function = match raw.op {
            BinaryOperator::Arrow => as_json(),
            BinaryOperator::LongArrow => as_text(),
            _ => return Ok(PlannerResult::Original(raw)),
        };
        Ok(PlannerResult::Planned(function.call(vec![raw.left, raw.right])))
    }

    fn plan_field_access(
        &self,
        raw: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> common::Result<PlannerResult<RawFieldAccessExpr>> {
        if let GetFieldAccess::NamedStructField { name: ScalarValue::Utf8(Some(name)) } = &raw.field_access
            && let Ok((_, field)) = raw.expr.to_field(schema)
            && !matches!(field.data_type(), DataType::Map(..))
        {
            return Ok(PlannerResult::Planned(member(raw.expr, &field, name).map_err(carried)?.0));
        }
        Ok(PlannerResult::Original(raw))
    }

    fn plan_compound_identifier(
        &self,
        field: &Field,
        table: Option<&TableReference>,
        path: &[String],
    ) -> common::Result<PlannerResult<Vec<Expr>>> {
        let column = Expr::from(Column::new(table.cloned(), field.name()));
        let descend = |(object, field): (Expr, Field), name: &String| member(object, &field, name);
        // DataFusion would drop an error from here, so the expression carries it.
        Ok(PlannerResult::Planned(match path.iter().try_fold((column.clone(), field.clone()), descend) {
            Ok((found, _)) => found,
            Err(error) => Refusal(error.to_string()).call([column]),
        }))
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Refusal(String);

impl Kernel for Refusal {
    fn field(&self, _: &[FieldRef]) -> Result<Field> {
        Err(Error::usage(&self.0))
    }

    fn apply(&self, _: &[ArrayRef], _: &[FieldRef], _: &Field) -> Result<ArrayRef> {
        Err(Error::usage(&self.0))
    }
}
