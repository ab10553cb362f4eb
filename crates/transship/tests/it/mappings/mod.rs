//! The mapping workbook.
