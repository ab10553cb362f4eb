//! DataFusion, set up with our dialect's rules.

use std::sync::Arc;

use datafusion::catalog::{MemoryCatalogProvider, MemorySchemaProvider, TableProvider};
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::planner::ExprPlanner;
use datafusion::optimizer::Analyzer;
use datafusion::prelude::SessionConfig;

use crate::clauses::Clauses;
use crate::exact::{Coerce, ExactPlanner, ExactRewrite};
use crate::hl7::Hl7Time;
use crate::json::{self, MemberPlanner};
use crate::kernel::Kernel;
use crate::search;

/// Stands for the parts that a table's name leaves out.
const UNNAMED: &str = "\0";

pub fn new() -> SessionState {
    let mut config = SessionConfig::new().with_default_catalog_and_schema(UNNAMED, UNNAMED);
    let options = config.options_mut();
    options.sql_parser.enable_ident_normalization = false;
    options.sql_parser.parse_float_as_decimal = true;
    options.sql_parser.map_string_types_to_utf8view = false;
    options.sql_parser.collect_spans = true;
    options.sql_parser.enable_subquery_sort_elimination = false;
    options.execution.time_zone = Some("UTC".to_owned());
    // It would compare our tags, which optimising may drop.
    options.execution.skip_physical_aggregate_schema_check = true;
    // No source takes filters while it is being read.
    options.optimizer.enable_join_dynamic_filter_pushdown = false;
    options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    options.optimizer.enable_leaf_expression_pushdown = false;
    // A join that is built once fails for want of memory before it has given any row, so it can be tried again.
    options.optimizer.hash_join_single_partition_threshold = usize::MAX;
    options.optimizer.hash_join_single_partition_threshold_rows = usize::MAX;
    let mut builder = SessionStateBuilder::new()
        .with_config(config)
        .with_default_features()
        .with_type_planner(Arc::new(ExactPlanner));
    let planners: [Arc<dyn ExprPlanner>; 3] = [Arc::new(Clauses), Arc::new(MemberPlanner), Arc::new(ExactPlanner)];
    builder.expr_planners().get_or_insert_default().splice(0..0, planners);
    let others = [Coerce::Text.function(), Coerce::Number.function(), Hl7Time.function()];
    builder
        .scalar_functions()
        .get_or_insert_default()
        .extend(json::functions().into_iter().chain(search::functions()).chain(others).map(Arc::new));
    let mut rules = Analyzer::new().rules;
    // The last rule adds DataFusion's own conversions.
    rules.insert(rules.len() - 1, Arc::new(ExactRewrite));
    let mut state = builder.with_analyzer_rules(rules).build();
    state.mark_start_execution();
    state
}

pub fn register(state: &SessionState, parts: Vec<String>, table: Arc<dyn TableProvider>) -> Result<()> {
    let reference = match parts.as_slice() {
        [table] => TableReference::bare(table.as_str()),
        [schema, table] => TableReference::partial(schema.as_str(), table.as_str()),
        [catalog, schema, table] => TableReference::full(catalog.as_str(), schema.as_str(), table.as_str()),
        _ => return plan_err!("the name {:?} has more than three parts", parts.join(".")),
    };
    let (name, catalogs) = (reference.resolve(UNNAMED, UNNAMED), state.catalog_list());
    let catalog = catalogs.catalog(&name.catalog).unwrap_or_else(|| Arc::new(MemoryCatalogProvider::new()));
    let schema = catalog.schema(&name.schema).unwrap_or_else(|| Arc::new(MemorySchemaProvider::new()));
    schema.register_table(name.table.to_string(), table)?;
    catalog.register_schema(&name.schema, schema)?;
    catalogs.register_catalog(name.catalog.to_string(), catalog);
    Ok(())
}
