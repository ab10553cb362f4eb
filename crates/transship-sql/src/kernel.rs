//! Makes a DataFusion function from a rule for its type and a rule for its values.

use std::fmt::Debug;
use std::hash::Hash;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{self, ScalarValue, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use transship_core::Result;

use crate::errors::carried;

/// Takes one or more arguments of any type.
pub trait Kernel: Debug + Eq + Hash + Send + Sync + Sized + 'static {
    /// DataFusion tells expressions apart by their names.
    fn name(&self) -> String {
        format!("{self:?}")
    }

    fn field(&self, arguments: &[FieldRef]) -> Result<Field>;

    fn apply(&self, arguments: &[ArrayRef], fields: &[FieldRef], result: &Field) -> Result<ArrayRef>;

    fn function(self) -> ScalarUDF {
        Function { name: self.name(), kernel: self, signature: Signature::variadic_any(Volatility::Immutable) }.into()
    }

    fn call(self, arguments: impl Into<Vec<Expr>>) -> Expr {
        self.function().call(arguments.into())
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function<K> {
    name: String,
    kernel: K,
    signature: Signature,
}

impl<K: Kernel> ScalarUDFImpl for Function<K> {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> common::Result<DataType> {
        internal_err!("the type of {} comes from its arguments' fields", self.name)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> common::Result<FieldRef> {
        Ok(self.kernel.field(arguments.arg_fields).map_err(carried)?.with_name(&self.name).with_nullable(true).into())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> common::Result<ColumnarValue> {
        let arrays = ColumnarValue::values_to_arrays(&call.args)?;
        let result = self.kernel.apply(&arrays, &call.arg_fields, &call.return_field).map_err(carried)?;
        if call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) {
            return ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar);
        }
        Ok(ColumnarValue::Array(result))
    }
}

pub fn typed(data_type: DataType) -> Field {
    Field::new("", data_type, true)
}
