//! Rewrites a planned query before DataFusion adds conversions of its own.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{self, Column, DFSchema, ScalarValue};
use datafusion::functions::datetime::expr_fn::to_local_time;
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Between, BinaryExpr, Case, Cast, Expr, LogicalPlan, Operator, Projection, SortExpr, Subquery, TryCast, Union,
    binary_expr, cast, lit,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::coerce_union_schema;
use transship_core::column_type::timestamp;
use transship_core::{ColumnType, Error, Result, tag};

use super::arithmetic::Arithmetic;
use super::convert::{SortKey, scale};
use super::planner::UNSIZED;
use super::unify::{Operand, for_calculating, for_comparing, for_sharing, without_origin};
use super::{Convert, Leeway};
use crate::errors::{carried, planning};
use crate::kernel::{Kernel, typed};

#[derive(Debug)]
pub struct ExactRewrite;

impl AnalyzerRule for ExactRewrite {
    fn name(&self) -> &str {
        "exact"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> common::Result<LogicalPlan> {
        plan.apply_with_subqueries(|node| refuse_rounding(node).map(|()| TreeNodeRecursion::Continue))?;
        plan.transform_up_with_subqueries(|node| rewrite_node(node).map(Transformed::yes)).data()
    }
}

/// DataFusion casts each round of a recursive query to the types of its first.
fn refuse_rounding(node: &LogicalPlan) -> common::Result<()> {
    let LogicalPlan::RecursiveQuery(query) = node else { return Ok(()) };
    let LogicalPlan::Projection(round) = &*query.recursive_term else { return Ok(()) };
    for expr in &round.expr {
        let Expr::Cast(Cast { expr, field }) = expr.clone().unalias_nested().data else { continue };
        let (from, to) = (Operand::new(*expr, round.input.schema()).map_err(carried)?.field, scale(field.data_type()));
        if to.is_some() && (from.data_type().is_floating() || scale(from.data_type()) > to) {
            let error = Error::usage("the recursive query would round its values to the places of its first SELECT");
            return Err(carried(error.hint("start with `cast(x as double)` there, or count in whole cents")));
        }
    }
    Ok(())
}

fn rewrite_node(node: LogicalPlan) -> common::Result<LogicalPlan> {
    let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
    let rewriter = Rewriter(&schema);
    let keep_name = |expr: Expr| {
        let name = names.save(&expr);
        let rewritten = expr.transform_up(|expr| rewriter.rewrite(expr).map(Transformed::yes).map_err(carried))?;
        Ok(rewritten.update_data(|expr| name.restore(expr)))
    };
    let rewrite =
        |expr: Expr| if matches!(expr, Expr::GroupingSet(_)) { expr.map_children(keep_name) } else { keep_name(expr) };
    let mut node = node.map_expressions(rewrite)?.data;
    match &mut node {
        LogicalPlan::Sort(sort) => rewriter.sort(&mut sort.expr).map_err(carried)?,
        LogicalPlan::Join(join) => {
            for (left, right) in &mut join.on {
                let operands = Operand::new(left.clone(), join.left.schema())
                    .and_then(|left| Ok(vec![left, Operand::new(right.clone(), join.right.schema())?]));
                put_back([left, right], operands.and_then(for_comparing).map_err(carried)?);
            }
        }
        LogicalPlan::Union(union) => return unite(&union.inputs),
        _ => {}
    }
    node.recompute_schema()
}

fn put_back<'a>(places: impl IntoIterator<Item = &'a mut Expr>, operands: Vec<Operand>) {
    places.into_iter().zip(operands).for_each(|(place, operand)| *place = operand.expr);
}

fn column_of(plan: &LogicalPlan, index: usize) -> Operand {
    let (qualifier, field) = plan.schema().qualified_field(index);
    Operand { expr: Column::from((qualifier, field)).into(), field: field.clone() }
}

fn unite(branches: &[Arc<LogicalPlan>]) -> common::Result<LogicalPlan> {
    let mut projections = vec![Vec::new(); branches.len()];
    for (index, first) in branches[0].schema().fields().iter().enumerate() {
        let (operands, common) =
            for_sharing(branches.iter().map(|branch| column_of(branch, index)).collect()).map_err(carried)?;
        for (projection, Operand { expr, field }) in projections.iter_mut().zip(operands) {
            // DataFusion would give the union the tags of all its branches.
            let to = common.clone().unwrap_or_else(|| without_origin(&field));
            let expr = if to.metadata() == field.metadata() {
                expr
            } else {
                Convert { to, leeway: Leeway::Exact }.call([expr])
            };
            projection.push(expr.alias(first.name()));
        }
    }
    let project = |(exprs, branch): (_, &Arc<LogicalPlan>)| {
        Ok(Arc::new(LogicalPlan::Projection(Projection::try_new(exprs, branch.clone())?)))
    };
    let inputs: Vec<_> = projections.into_iter().zip(branches).map(project).collect::<common::Result<_>>()?;
    let schema = coerce_union_schema(&inputs)?.into();
    Ok(LogicalPlan::Union(Union { inputs, schema }))
}

pub fn binary(left: Operand, operator: Operator, right: Operand) -> Result<Expr> {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    let is_temporal = [&left, &right].iter().any(|side| side.field.data_type().is_temporal());
    let (mut a, mut b) = (left.expr.clone(), right.expr.clone());
    match operator {
        Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom => {
            put_back([&mut a, &mut b], for_comparing(vec![left, right])?)
        }
        Operator::Plus
        | Operator::Minus
        | Operator::Multiply
        | Operator::Divide
        | Operator::Modulo
        | Operator::BitwiseShiftLeft
            if !is_temporal =>
        {
            return Ok(Arithmetic(operator).call([for_calculating(left)?, for_calculating(right)?]));
        }
        Operator::Plus | Operator::Minus => {
            let moment = |side: Operand| match side.field.data_type() {
                // JSON has no moments but its strings.
                DataType::Utf8 if side.quoted().is_some_and(|text| text.parse::<i64>().is_ok()) => side.spelt_number(),
                DataType::Utf8 => side.convert(&ColumnType::TimestampTz.field(""), Leeway::Round),
                _ => Ok(side),
            };
            let mut sides = vec![moment(left)?, moment(right)?];
            // A date stays one only if it moves by whole days.
            let has_hours = |side: &Operand| match &side.expr {
                Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(interval)), _) => interval.nanoseconds != 0,
                _ => matches!(side.field.data_type(), DataType::Interval(_) | DataType::Duration(_)),
            };
            if sides.iter().any(has_hours) {
                for date in sides.iter_mut().filter(|side| side.field.data_type() == &DataType::Date32) {
                    let moment = timestamp(TimeUnit::Microsecond, false);
                    *date = Operand { expr: cast(date.expr.clone(), moment.clone()), field: typed(moment).into() };
                }
            }
            let is_span =
                sides.iter().all(|side| matches!(side.field.data_type(), DataType::Timestamp(..) | DataType::Date32));
            put_back([&mut a, &mut b], if is_span { for_comparing(sides)? } else { sides });
        }
        Operator::StringConcat => (a, b) = (printed(left)?, printed(right)?),
        _ => {}
    }
    Ok(binary_expr(a, operator, b))
}

/// A single value as a copy would print it.
fn printed(operand: Operand) -> Result<Expr> {
    let stays = matches!(operand.field.data_type(), DataType::Utf8 | DataType::Binary | DataType::Null)
        || operand.field.data_type().is_nested();
    Ok(if stays { operand } else { operand.convert(&tag::text(""), Leeway::Exact)? }.expr)
}

struct Rewriter<'a>(&'a DFSchema);

impl Rewriter<'_> {
    fn operand(&self, expr: &Expr) -> Result<Operand> {
        Operand::new(expr.clone(), self.0)
    }

    fn operands(&self, places: &[&mut Expr]) -> Result<Vec<Operand>> {
        places.iter().map(|place| self.operand(place)).collect()
    }

    fn compare(&self, places: Vec<&mut Expr>) -> Result<()> {
        for_comparing(self.operands(&places)?).map(|operands| put_back(places, operands))
    }

    /// Returns the tagged type of the result, since DataFusion drops the tag.
    fn share(&self, places: Vec<&mut Expr>) -> Result<Option<Field>> {
        let (operands, common) = for_sharing(self.operands(&places)?)?;
        put_back(places, operands);
        Ok(common.map(|common| without_origin(&common)).filter(|common| !common.metadata().is_empty()))
    }

    fn sort(&self, keys: &mut [SortExpr]) -> Result<()> {
        for key in keys {
            if let Some(order) = SortKey::of(&self.operand(&key.expr)?.field) {
                key.expr = order.call([key.expr.clone()]);
            }
        }
        Ok(())
    }

    fn compare_with_subquery(&self, expr: &mut Expr, subquery: &mut Subquery) -> Result<()> {
        let before = column_of(&subquery.subquery, 0);
        let mut column = before.expr.clone();
        let operands = for_comparing(vec![self.operand(expr)?, before.clone()])?;
        put_back([expr, &mut column], operands);
        if column != before.expr && subquery.subquery.schema().fields().len() == 1 {
            let projection =
                Projection::try_new(vec![column.alias("compared")], subquery.subquery.clone()).map_err(planning)?;
            subquery.subquery = LogicalPlan::Projection(projection).into();
        }
        Ok(())
    }

    fn cast(&self, expr: &Expr, to: &Field, leeway: Leeway) -> Result<Expr> {
        let operand = self.operand(expr)?;
        let (to, leeway) = match to.metadata().contains_key(UNSIZED) {
            true if scale(operand.field.data_type()).is_some() => {
                return Ok(
                    Arithmetic(Operator::Multiply).call([operand.expr, lit(ScalarValue::Decimal128(Some(1), 1, 0))])
                );
            }
            true if leeway == Leeway::Round => (typed(to.data_type().clone()), Leeway::Exact),
            _ => (without_origin(to), leeway),
        };
        // `AT TIME ZONE` gives what the clocks there show.
        if let (DataType::Timestamp(_, Some(_)), DataType::Timestamp(_, Some(zone))) =
            (operand.field.data_type(), to.data_type())
            && !["UTC", "+00:00"].contains(&&**zone)
        {
            let there = cast(operand.expr, DataType::Timestamp(TimeUnit::Microsecond, Some(zone.clone())));
            return Ok(to_local_time(vec![there]));
        }
        if matches!(operand.field.data_type(), DataType::Timestamp(..) | DataType::Date32)
            && to.data_type().is_temporal()
        {
            return Ok(cast(operand.expr, to.data_type().clone()));
        }
        // DataFusion takes a number for seconds only where the timestamp is in nanoseconds.
        if operand.field.data_type().is_numeric()
            && matches!(to.data_type(), DataType::Timestamp(TimeUnit::Microsecond, _))
        {
            let micros = Arithmetic(Operator::Multiply).call([operand.expr, lit(1_000_000i64)]);
            return Ok(cast(Convert { to: typed(DataType::Int64), leeway }.call([micros]), to.data_type().clone()));
        }
        Convert { to, leeway }.expr(operand.expr, &operand.field)
    }

    /// DataFusion would round a whole number through a float, and keep the places that a decimal has lost.
    fn round(&self, mut call: ScalarFunction) -> Result<Expr> {
        let value = self.operand(&call.args[0])?.field;
        let places = match call.args.get(1) {
            None => Some(0),
            Some(Expr::Literal(ScalarValue::Int64(Some(places)), _)) => i8::try_from((*places).max(0)).ok(),
            Some(_) => None,
        };
        let to = match (value.data_type(), places) {
            (whole, _) if whole.is_integer() => {
                call.args[0] = cast(call.args[0].clone(), DataType::Decimal128(38, 0));
                if whole == &DataType::UInt64 { DataType::UInt64 } else { DataType::Int64 }
            }
            (DataType::Decimal128(_, scale), Some(places)) => DataType::Decimal128(38, places.min(*scale)),
            _ => return Ok(Expr::ScalarFunction(call)),
        };
        Ok(Convert { to: typed(to), leeway: Leeway::Exact }.call([Expr::ScalarFunction(call)]))
    }

    fn case(&self, Case { expr, when_then_expr, else_expr }: &mut Case) -> Result<Option<Field>> {
        if let Some(subject) = expr {
            self.compare(when_then_expr.iter_mut().map(|(when, _)| &mut **when).chain([&mut **subject]).collect())?;
        }
        self.share(
            when_then_expr.iter_mut().map(|(_, then)| then).chain(else_expr).map(|result| &mut **result).collect(),
        )
    }

    fn rewrite(&self, mut expr: Expr) -> Result<Expr> {
        let mut tagged = None;
        match &mut expr {
            Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. }) => {}
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                return binary(self.operand(left)?, *op, self.operand(right)?);
            }
            Expr::Negative(inner) if !self.operand(inner)?.field.data_type().is_temporal() => {
                return Ok(Arithmetic(Operator::Multiply).call([(**inner).clone(), lit(-1i64)]));
            }
            Expr::Cast(Cast { expr, field }) => return self.cast(expr, field, Leeway::Round),
            Expr::TryCast(TryCast { expr, field }) => return self.cast(expr, field, Leeway::Try),
            Expr::Between(Between { expr, low, high, .. }) => self.compare(vec![expr, low, high])?,
            Expr::InList(list) => self.compare([&mut *list.expr].into_iter().chain(&mut list.list).collect())?,
            Expr::InSubquery(test) => self.compare_with_subquery(&mut test.expr, &mut test.subquery)?,
            Expr::SetComparison(test) => self.compare_with_subquery(&mut test.expr, &mut test.subquery)?,
            Expr::Like(like) => *like.expr = printed(self.operand(&like.expr)?)?,
            Expr::Case(case) => tagged = self.case(case)?,
            Expr::ScalarFunction(call) => match call.func.name() {
                "round" | "floor" | "ceil" | "trunc" => return self.round(call.clone()),
                "nvl2" => tagged = self.share(call.args.iter_mut().skip(1).collect())?,
                "coalesce" | "make_array" => {
                    tagged = self.share(call.args.iter_mut().collect())?.filter(|_| call.func.name() != "make_array")
                }
                "nullif" | "greatest" | "least" => {
                    tagged = self.share(call.args.iter_mut().collect())?;
                    if call.func.name() != "nullif" && tagged.as_ref().and_then(SortKey::of).is_some() {
                        return Err(unordered(call.func.name()));
                    }
                }
                "concat" | "concat_ws" => {
                    for argument in &mut call.args {
                        *argument = printed(self.operand(argument)?)?;
                    }
                }
                // Databases keep no nanoseconds.
                "now" => return Ok(cast(expr, timestamp(TimeUnit::Microsecond, true))),
                _ => {}
            },
            Expr::AggregateFunction(call) => {
                self.sort(&mut call.params.order_by)?;
                if let (name @ ("min" | "max"), [value]) = (call.func.name(), call.params.args.as_slice())
                    && let Some(order) = SortKey::of(&self.operand(value)?.field)
                {
                    call.params.order_by = vec![order.call([value.clone()]).sort(name == "min", false)];
                    (call.func, call.params.distinct) = (first_value_udaf(), false);
                }
            }
            Expr::WindowFunction(call) => {
                // DataFusion would round the default to the column's type.
                if let ("lag" | "lead", [value, _, default]) = (call.fun.name(), call.params.args.as_mut_slice()) {
                    let (operand, other) = (self.operand(value)?.field, self.operand(default)?.field);
                    if scale(other.data_type()) > scale(operand.data_type()) && scale(operand.data_type()).is_some() {
                        *value = cast(value.clone(), DataType::Decimal128(38, scale(other.data_type()).unwrap_or(0)));
                    }
                }
                self.sort(&mut call.params.order_by)?;
                if let (name @ ("min" | "max"), [value]) = (call.fun.name(), call.params.args.as_slice())
                    && SortKey::of(&self.operand(value)?.field).is_some()
                {
                    return Err(unordered(name));
                }
            }
            _ => {}
        }
        Ok(match tagged {
            Some(to) => Retag(to).call([expr]),
            None => expr,
        })
    }
}

fn unordered(function: &str) -> Error {
    Error::usage(format!("here `{function}` would compare JSON or very long numbers as text"))
        .hint("cast its argument first, as in `cast(x as double)`")
}

/// Says what values hold that already do.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Retag(Field);

impl Kernel for Retag {
    fn name(&self) -> String {
        "tagged".to_owned()
    }

    fn field(&self, _: &[FieldRef]) -> Result<Field> {
        Ok(self.0.clone())
    }

    fn apply(&self, arguments: &[ArrayRef], _: &[FieldRef], result: &Field) -> Result<ArrayRef> {
        crate::output::strictly(&arguments[0], result.data_type())
    }
}
