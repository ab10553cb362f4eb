//! Exact `sum` and `avg`. DataFusion's sums wrap, so they are given a type too wide to fill, and are checked after.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::logical_expr::Operator;
use transship_core::Result;

use super::arithmetic::{Arithmetic, as_number};
use super::convert::exactly;
use crate::kernel::{Kernel, typed};
use crate::output::strictly;

/// `sum` adds ten digits to its argument's, so its result still shows what was widened.
const WHOLE: DataType = DataType::Decimal128(20, 0);
const WHOLE_SUM: DataType = DataType::Decimal128(30, 0);
const SHORT_SUM_DIGITS: u8 = 48;

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Summing {
    /// Of each value.
    Widen,
    /// Of their sum.
    Narrow,
    /// Of their sum and their count.
    Mean,
}

impl Kernel for Summing {
    fn field(&self, arguments: &[FieldRef]) -> Result<Field> {
        let first = arguments[0].data_type();
        Ok(typed(match (self, first) {
            (_, DataType::Duration(_)) | (Self::Widen | Self::Narrow, DataType::Interval(_)) => first.clone(),
            (Self::Widen, DataType::UInt64) => DataType::Decimal256(38, 0),
            (Self::Widen, _) => match as_number(&arguments[0])? {
                DataType::Int64 => WHOLE,
                DataType::Decimal128(20.., scale) => DataType::Decimal256(38, scale),
                DataType::Decimal256(_, scale) => DataType::Decimal256(66, scale),
                roomy => roomy,
            },
            (Self::Narrow, &WHOLE_SUM) => DataType::Int64,
            (Self::Narrow, DataType::Decimal128(_, scale) | DataType::Decimal256(SHORT_SUM_DIGITS, scale)) => {
                DataType::Decimal128(38, *scale)
            }
            (Self::Narrow, _) => first.clone(),
            (Self::Mean, &WHOLE_SUM) => DataType::Float64,
            (Self::Mean, _) => {
                return Arithmetic(Operator::Divide)
                    .field(&[Self::Narrow.field(arguments)?.into(), arguments[1].clone()]);
            }
        }))
    }

    fn apply(&self, arguments: &[ArrayRef], fields: &[FieldRef], result: &Field) -> Result<ArrayRef> {
        let to = result.data_type();
        match (self, to) {
            (Self::Widen | Self::Narrow, _) => exactly(&arguments[0], &fields[0], to.clone()),
            (Self::Mean, DataType::Duration(_)) => {
                strictly(&numeric::div(&strictly(&arguments[0], &DataType::Int64)?, &arguments[1])?, to)
            }
            (Self::Mean, DataType::Float64) => {
                Ok(numeric::div(&exactly(&arguments[0], &fields[0], to.clone())?, &strictly(&arguments[1], to)?)?)
            }
            (Self::Mean, _) => {
                let mean = Arithmetic(Operator::Divide).apply(arguments, fields, result)?;
                exactly(&mean, &typed(mean.data_type().clone()), to.clone())
            }
        }
    }
}
