//! Before a step writes anything: counts the values to map, brings the workbook up to date, and waits if it must.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::repeat;
use std::sync::Arc;

use indexmap::IndexMap;
use transship_connectors::files;
use transship_core::{Error, Notice, Place, Result, excerpt, names};
use transship_formats::xlsx::Editor;
use transship_transform::Patterns;

use super::choices::Choices;
use super::counts::{self, ByColumn, Counts, Remembered};
use super::list::List;
use super::translate::{Translation, Translator};
use super::{Mappings, SHOWN, label};
use crate::Step;
use crate::choose::Chosen;
use crate::feed::Shared;
use crate::run::Run;
use crate::sources::Sources;

type Lists<T> = IndexMap<String, T>;

struct Survey<'s> {
    step: &'s Step,
    mappings: &'s Mappings,
    shared: &'s Shared<'s>,
    lists: Lists<Arc<List>>,
    counted: Lists<ByColumn>,
}

/// What stands for a stream's column among a list's counts.
fn source_of(chosen: &Chosen, column: &str) -> String {
    format!("{}.{}", chosen.name, column.to_lowercase())
}

pub fn add<'a>(run: &mut Run<'a>, chosen: &mut [Chosen<'a>], sources: &Sources, shared: &Shared) -> Result<()> {
    let names: BTreeSet<&String> = chosen.iter().flat_map(|own| own.options.map.values()).collect();
    if names.is_empty() {
        return Ok(());
    }
    let mappings = run.step.mappings.as_ref().ok_or_else(|| {
        Error::usage("`map` needs a project's workbook").hint("make this a step in transship.yaml, and add `mappings`")
    })?;
    let lists = names.into_iter().map(|name| Ok((name.clone(), mappings.definition(name)?))).collect::<Result<_>>()?;
    let mut survey = Survey { step: run.step, mappings, shared, lists, counted: Lists::new() };
    let choices = match mappings.is_read_only {
        true => mappings.read(|editor| survey.choices(editor))?,
        false => {
            let remembered = survey.recount(chosen, sources.is_replaced)?;
            survey.update(&remembered, &mut run.report.notices)?
        }
    };
    let translate = |(name, choices): (&String, &Choices)| Ok((name.clone(), Arc::new(Translation::new(choices)?)));
    let translations: Lists<_> = choices.iter().map(translate).collect::<Result<_>>()?;
    for own in chosen.iter_mut().filter(|own| !own.options.map.is_empty()) {
        let columns: Lists<_> =
            own.options.map.iter().map(|(column, list)| (column.clone(), translations[list].clone())).collect();
        let is_mapped = |name: &String| {
            columns.keys().any(|column| column.to_lowercase() == own.options.renamed(name).to_lowercase())
        };
        if own.options.cursor.as_ref().is_some_and(is_mapped) {
            return Err(Error::usage("`map` names the cursor's column, whose order it would lose")
                .hint("select it a second time under another name with `sql`, and map that"));
        }
        // Two keys may become one.
        own.stream.key_is_enforced &= !own.stream.key.iter().any(is_mapped);
        own.stream.revision.extend(columns.values().map(|translation| translation.digest.as_str()));
        own.additions.after_sql.push(Arc::new(Translator { columns, mappings: mappings.clone() }));
    }
    Ok(())
}

impl Survey<'_> {
    fn choices(&self, editor: &mut Editor) -> Result<Lists<Choices>> {
        self.lists.iter().map(|(name, list)| Ok((name.clone(), self.mappings.choices(editor, name, list)?))).collect()
    }

    /// Gives the counts of all steps, with this one's made anew. Rows that are only `a_part` of its source lower none.
    ///
    /// An incremental stream is read in full only the first time, or when a person is needed in any case.
    fn recount(&mut self, chosen: &[Chosen], a_part: bool) -> Result<Lists<Remembered>> {
        let Mappings { context, steps: (step, others), .. } = self.mappings;
        let recall = |name: &String| Ok((name.clone(), Remembered::recall(context, name)?));
        let mut remembered: Lists<_> = self.mappings.lists.keys().map(recall).collect::<Result<_>>()?;
        let take_own = |(name, all): (&String, &mut Remembered)| {
            let own = all.0.remove(step).unwrap_or_default();
            all.0.retain(|step, _| others.contains(step));
            (name.clone(), own)
        };
        let earlier: Lists<ByColumn> = remembered.iter_mut().map(take_own).collect();
        let can_start_again = !(a_part || self.mappings.has_met_new_value() || files::is_pipe(&self.step.from));
        let is_counted_later = |own: &&Chosen| {
            let is_known = |(column, list): (&String, &String)| earlier[list].contains_key(&source_of(own, column));
            own.options.is_incremental() && can_start_again && own.options.map.iter().all(is_known)
        };
        let mapped = chosen.iter().filter(|own| !own.options.map.is_empty());
        let (later, now): (Vec<_>, Vec<_>) = mapped.partition(is_counted_later);
        self.count(&now, later.is_empty())?;
        if !later.is_empty() && self.waiting(&self.mappings.read(|editor| self.choices(editor))?).is_some() {
            self.count(&later, false)?;
        }
        for (own, (column, list)) in chosen.iter().flat_map(|own| own.options.map.iter().map(move |pair| (own, pair))) {
            let source = source_of(own, column);
            let counts = self.counted.get(list).and_then(|now| now.get(&source)).or(earlier[list].get(&source));
            remembered[list].0.entry(step.clone()).or_default().extend(counts.map(|counts| (source, counts.clone())));
        }
        for (list, (source, counts)) in earlier.iter().filter(|_| a_part).flat_map(|(list, own)| repeat(list).zip(own))
        {
            let now = remembered[list].0.entry(step.clone()).or_default().entry(source.clone()).or_default();
            for (value, count) in counts {
                now.insert(value.clone(), now.get(value).map_or(*count, |own| *own.max(count)));
            }
        }
        Ok(remembered)
    }

    /// Brings the workbook up to date, and fails if a counted value has no choice.
    fn update(&self, remembered: &Lists<Remembered>, notices: &mut Vec<Notice>) -> Result<Lists<Choices>> {
        let (choices, saved) = self.mappings.change(|editor| {
            let mut choices = self.choices(editor)?;
            choices.iter_mut().try_for_each(|(name, own)| own.take_in(editor, &remembered[name].total()?))?;
            Ok(choices)
        })?;
        if saved.is_ok() {
            remembered.iter().try_for_each(|(name, own)| own.keep(&self.mappings.context, name))?;
        }
        match (self.waiting(&choices), saved) {
            (Some(waiting), Ok(())) => return Err(waiting),
            (Some(waiting), Err(unsaved)) => {
                return Err(
                    unsaved.hint(format!("{}; close the workbook if it is open, and run again", waiting.message()))
                );
            }
            (None, saved) => notices.extend(saved.err().map(|unsaved| {
                Notice::warning(format!("the workbook's counts are out of date: {}", unsaved.message()))
            })),
        }
        Ok(choices)
    }

    /// A column that `map` names for several streams at once need be in only one of them, which shows if these are all.
    fn count(&mut self, streams: &[&Chosen], are_all: bool) -> Result<()> {
        let (mut unmatched, mut matched) = (Vec::new(), BTreeSet::new());
        for chosen in streams {
            let in_stream = |error: Error| error.at(Place::source(format!("stream {:?}", chosen.name.to_string())));
            let Some((all, mut counts)) = counts::of_stream(chosen, self.shared).map_err(in_stream)? else {
                matched.extend(chosen.options.map.keys());
                continue;
            };
            let is_of_pattern =
                |(name, own): &(String, _)| Patterns::is_pattern(name) && std::ptr::eq(own, chosen.options);
            for (column, list) in &chosen.options.map {
                let is_shared =
                    self.step.options.map.contains_key(column) || self.step.streams.iter().any(is_of_pattern);
                let own = counts.swap_remove(column);
                match own {
                    Some(_) => drop(matched.insert(column)),
                    None if is_shared => unmatched.push((column, names::missing("`map`", column, &all))),
                    None => return Err(in_stream(names::missing("`map`", column, &all))),
                }
                self.counted
                    .entry(list.clone())
                    .or_default()
                    .insert(source_of(chosen, column), own.unwrap_or_default());
            }
        }
        unmatched
            .into_iter()
            .find(|(column, _)| are_all && !matched.contains(column))
            .map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Says which of the counted values have no choice, or a wrong one.
    fn waiting(&self, choices: &Lists<Choices>) -> Option<Error> {
        let (mut count, mut hints) = (0, Vec::new());
        for (name, choices) in choices {
            let counted = self.counted.get(name).into_iter().flat_map(BTreeMap::values).flat_map(Counts::keys);
            let values: BTreeSet<_> = counted.cloned().map(Some).chain([None]).collect();
            let lacking: Vec<_> = values.iter().filter_map(|value| Some((value, choices.lacks(value)?))).collect();
            count += lacking.len();
            hints.extend(lacking.iter().filter_map(|(_, fault)| fault.cloned()).take(SHOWN));
            let open = lacking.iter().filter_map(|(value, fault)| value.as_ref().filter(|_| fault.is_none()));
            let mut shown: Vec<String> =
                open.clone().take(SHOWN).map(|value| excerpt(label::of(Some(value)).as_bytes())).collect();
            shown.extend(
                Some(open.count() - shown.len()).filter(|more| *more > 0).map(|more| format!("and {more} more")),
            );
            if !shown.is_empty() {
                hints.push(format!(
                    "in the sheet {:?}, fill in \"Map to\" for {}",
                    choices.sheet.name,
                    shown.join(", ")
                ));
            }
        }
        let error = Error::waiting(format!("{}: open {}", super::unmapped(count), self.mappings.file()));
        (count > 0).then(|| hints.into_iter().fold(error, Error::hint).hint("save it, and run the same command again"))
    }
}
