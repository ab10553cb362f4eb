//! Makes streams of the sheets of workbooks.

use std::collections::HashSet;

use indexmap::IndexMap;
use transship_core::{Error, Notice, Result, StreamName, names, parallel, set_flag};
use transship_formats::xlsx::{Sheet, Shelf, XlsxOptions};
use transship_formats::{Input, Syntax};

use super::listing::{DataFile, Listing};
use super::source::Found;
use crate::Connection;

/// The sheets to read, of which there is at least one, and the hidden ones that are passed over.
fn choose(input: &Input, options: &XlsxOptions, shelf: &Shelf) -> Result<(Vec<Sheet>, Vec<String>)> {
    let mut all = shelf.sheets(input)?;
    if let Some(wanted) = &options.sheet {
        let known: Vec<&str> = all.iter().map(|sheet| sheet.name.as_str()).collect();
        let missing =
            || Error::usage(format!("{} has no sheet {wanted:?}", input.name)).hint(names::suggest(wanted, &known));
        return Ok((vec![all[names::line_up(&[wanted], &known)[0].ok_or_else(missing)?].clone()], Vec::new()));
    }
    let hidden = all.extract_if(.., |sheet| sheet.is_hidden).filter(|sheet| !sheet.is_empty());
    let hidden = hidden.map(|sheet| format!("{:?} in {}", sheet.name, input.name)).collect();
    let mut chosen: Vec<Sheet> = all.extract_if(.., |sheet| !sheet.is_empty()).collect();
    if chosen.is_empty() {
        let none = || Error::data(format!("{} shows no sheet of cells", input.name));
        chosen.push(all.into_iter().next().ok_or_else(none)?);
    }
    Ok((chosen, hidden))
}

/// Gives each workbook's file its sheet. Where one has several, each sheet's name makes a stream: the name itself
/// if the workbook `is_alone`, and otherwise after that of the file, folder or glob.
///
/// A workbook that cannot be read keeps its error, which stops only a copy that reads it.
pub fn sort(
    found: Vec<Found>,
    is_alone: bool,
    Connection { xlsx: options, may_be_empty: are_awaited, .. }: &Connection,
    threads: usize,
) -> Result<(Vec<Found>, Vec<Notice>)> {
    let (shelf, mut sorted, mut hidden) = (Shelf::default(), Vec::new(), Vec::new());
    let mut taken: HashSet<StreamName> = found.iter().filter(|_| !is_alone).map(|(name, _)| name.clone()).collect();
    for (name, mut listing) in found {
        let books: Vec<DataFile> =
            listing.files.extract_if(.., |file| file.input.format.syntax == Syntax::Xlsx).collect();
        let chosen = parallel::map(&books, threads, |book| Ok(choose(&book.input, options, &shelf)))?;
        let has_several = chosen.iter().flatten().any(|(sheets, _)| sheets.len() > 1);
        let (mut by_sheet, mut unread) = (IndexMap::<String, Vec<DataFile>>::new(), Vec::new());
        for (book, chosen) in books.into_iter().zip(chosen) {
            let with = |sheet| DataFile { sheet: Some(sheet), ..book.clone() };
            match chosen {
                Ok((sheets, mut passed)) => {
                    hidden.append(&mut passed);
                    for sheet in sheets.into_iter().filter(|sheet| !(has_several && sheet.is_empty())) {
                        let files = if has_several {
                            by_sheet.entry(sheet.name.clone()).or_default()
                        } else {
                            &mut listing.files
                        };
                        files.push(with(Ok(sheet)));
                    }
                }
                // Any of the streams might lack its rows. A step that awaits files leaves it out of them all.
                Err(error) if has_several && *are_awaited => unread.push(with(Err(error))),
                Err(error) if has_several => return Err(error),
                Err(error) => listing.files.push(with(Err(error))),
            }
        }
        let mut streams = Vec::new();
        for (sheet, mut files) in by_sheet {
            files.extend(unread.iter().cloned());
            let table = if is_alone { sheet.clone() } else { format!("{}_{sheet}", name.table) };
            let own = StreamName { table, ..name.clone() };
            if !taken.insert(own.clone()) {
                let clash = format!("the sheet {sheet:?} of {name} and another file would both be the stream {own}");
                return Err(Error::usage(clash).hint("rename the sheet or the file"));
            }
            streams.push((own, Listing { files, base: listing.base.clone(), ..Listing::default() }));
        }
        sorted.push((name, listing));
        sorted.append(&mut streams);
    }
    let skipped = |hidden: &[String]| {
        let choose = set_flag("from.xlsx.sheet", "NAME");
        Notice::warning(format!("hidden sheets were skipped: {}. To read one, use {choose}", names::listed(hidden)))
    };
    Ok((sorted, Vec::from_iter((!hidden.is_empty()).then(|| skipped(&hidden)))))
}
