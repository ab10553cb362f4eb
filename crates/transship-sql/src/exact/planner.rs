//! The rules that apply while a query is planned, because the types that follow depend on them.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef, TimeUnit};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::median::median_udaf;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawAggregateExpr, RawBinaryExpr, RawWindowExpr, TypePlanner,
};
use datafusion::logical_expr::{AggregateUDF, Expr, Operator, WindowFunctionDefinition, cast, lit};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, ExactNumberInfo, TimezoneInfo};

use transship_core::column_type::timestamp;
use transship_core::{ColumnType, tag};

use super::aggregates::Summing;
use super::arithmetic::Arithmetic;
use super::rewrite::binary;
use super::unify::Operand;
use crate::errors::carried;
use crate::kernel::{Kernel, typed};

/// The type of a literal that no decimal holds.
pub const LONG_NUMBER: ast::DataType = ast::DataType::BigDecimal(ExactNumberInfo::None);
/// Marks a `decimal` without a size, to which no digit may be lost.
pub const UNSIZED: &str = "unsized";

#[derive(Debug)]
pub struct ExactPlanner;

/// Builds `sum`, `avg` or `median` from calls of the aggregates that `call` makes.
fn summed(name: &str, arguments: &[Expr], call: impl Fn(Arc<AggregateUDF>, Expr) -> Expr) -> Option<Expr> {
    let [value] = arguments else { return None };
    let sum = || call(sum_udaf(), Summing::Widen.call([value.clone()]));
    match name {
        "sum" => Some(Summing::Narrow.call([sum()])),
        "avg" => Some(Summing::Mean.call([sum(), call(count_udaf(), value.clone())])),
        // Halfway between two values may lie one digit further on.
        "median" => {
            let finer =
                Arithmetic(Operator::Multiply).call([value.clone(), lit(ScalarValue::Decimal128(Some(10), 2, 1))]);
            Some(call(median_udaf(), finer))
        }
        _ => None,
    }
}

impl ExprPlanner for ExactPlanner {
    fn plan_binary_op(&self, raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let operator = match raw.op {
            BinaryOperator::Plus => Operator::Plus,
            BinaryOperator::Minus => Operator::Minus,
            BinaryOperator::Multiply => Operator::Multiply,
            BinaryOperator::Divide => Operator::Divide,
            BinaryOperator::Modulo => Operator::Modulo,
            BinaryOperator::StringConcat => Operator::StringConcat,
            BinaryOperator::Eq => Operator::Eq,
            BinaryOperator::NotEq => Operator::NotEq,
            BinaryOperator::Lt => Operator::Lt,
            BinaryOperator::LtEq => Operator::LtEq,
            BinaryOperator::Gt => Operator::Gt,
            BinaryOperator::GtEq => Operator::GtEq,
            _ => return Ok(PlannerResult::Original(raw)),
        };
        // The type of an alias is not known yet. Its operator is rewritten later.
        let (Ok(left), Ok(right)) = (Operand::new(raw.left.clone(), schema), Operand::new(raw.right.clone(), schema))
        else {
            return Ok(PlannerResult::Original(raw));
        };
        binary(left, operator, right).map(PlannerResult::Planned).map_err(carried)
    }

    fn plan_aggregate(&self, raw: RawAggregateExpr) -> Result<PlannerResult<RawAggregateExpr>> {
        let call = |function, value| {
            let (filter, order) = (raw.filter.clone(), raw.order_by.clone());
            Expr::AggregateFunction(AggregateFunction::new_udf(
                function,
                vec![value],
                raw.distinct,
                filter,
                order,
                raw.null_treatment,
            ))
        };
        Ok(summed(raw.func.name(), &raw.args, call)
            .map_or_else(|| PlannerResult::Original(raw), PlannerResult::Planned))
    }

    fn plan_window(&self, raw: RawWindowExpr) -> Result<PlannerResult<RawWindowExpr>> {
        let over = |fun, args| {
            let RawWindowExpr { partition_by, order_by, window_frame, filter, null_treatment, distinct, .. } =
                raw.clone();
            let params =
                WindowFunctionParams { args, partition_by, order_by, window_frame, filter, null_treatment, distinct };
            Expr::from(WindowFunction { fun, params })
        };
        let planned = match raw.func_def.name() {
            // Few destinations have unsigned numbers.
            "row_number" | "rank" | "dense_rank" | "ntile" => {
                Some(cast(over(raw.func_def.clone(), raw.args.clone()), DataType::Int64))
            }
            name => summed(name, &raw.args, |function, value| {
                over(WindowFunctionDefinition::AggregateUDF(function), vec![value])
            }),
        };
        Ok(planned.map_or_else(|| PlannerResult::Original(raw), PlannerResult::Planned))
    }
}

impl TypePlanner for ExactPlanner {
    fn plan_type_field(&self, sql_type: &ast::DataType) -> Result<Option<FieldRef>> {
        use ast::DataType as Sql;
        let field = match sql_type {
            Sql::JSON | Sql::JSONB => tag::json(""),
            Sql::Uuid => tag::uuid(""),
            &LONG_NUMBER => tag::long_number(""),
            Sql::Decimal(ExactNumberInfo::None) | Sql::Numeric(ExactNumberInfo::None) => {
                typed(DataType::Decimal128(38, 9)).with_metadata([(UNSIZED.to_owned(), String::new())].into())
            }
            Sql::Float(_) => ColumnType::Float.field(""),
            Sql::Binary(_) | Sql::Blob(_) => ColumnType::Binary.field(""),
            Sql::Time(None, TimezoneInfo::None) => ColumnType::Time.field(""),
            Sql::Datetime(None) => ColumnType::Timestamp.field(""),
            // In nanoseconds, time ends in the year 2262.
            Sql::Timestamp(None, zone) => {
                typed(timestamp(TimeUnit::Microsecond, matches!(zone, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone)))
            }
            _ => return Ok(None),
        };
        Ok(Some(field.into()))
    }
}
