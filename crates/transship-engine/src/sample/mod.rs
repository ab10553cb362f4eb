//! `sample`: the best roots, their descendants, and the ancestors of all those.

mod census;
mod expression;
mod family;
mod filter;
mod graph;
mod links;
mod options;
mod roots;
mod view;
mod weights;

use std::sync::Arc;

use serde::Serialize;
use transship_core::{Error, Notice, Result, id, names};

use self::census::Census;
use self::family::{Family, Kinship};
use self::filter::Filter;
use self::graph::{Direction, Room, Walk};
pub use self::options::{Sample, Score};
use self::roots::Roots;
pub use self::roots::Scored;
pub(crate) use self::view::View;
pub use self::view::{RelatedRows, SampleFamily, SamplePage, SampleRoot, SampleSummary};
use self::weights::Weigher;
use crate::StreamOptions;
use crate::choose::Chosen;
use crate::feed::Shared;
use crate::run::Run;
use crate::sources::Sources;

/// So many scores are printed. `--json` has more.
const SHOWN: usize = 50;

/// What the report says of a sample.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Sampled {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    pub root: String,
    /// The names of the root's key columns.
    pub key: Vec<String>,
    /// How many roots were chosen, and of how many.
    pub chosen: u64,
    pub of: u64,
    /// The best of them.
    pub scores: Vec<Scored>,
}

impl std::fmt::Display for Sampled {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "the sample is the best {} of {} in {}, with what belongs to them", self.chosen, self.of, self.root)?;
        let score = |own: &Scored| own.score.as_str().map_or_else(|| own.score.to_string(), str::to_owned);
        let rows = self.scores.iter().take(SHOWN).map(|own| [score(own), own.key.clone()]);
        let lines: Vec<[String; 2]> = [["score".to_owned(), self.key.join(", ")]].into_iter().chain(rows).collect();
        let width = lines.iter().map(|[score, _]| score.chars().count()).max().unwrap_or_default();
        let one_line = |text: &str| text.replace(char::is_control, " ");
        for [score, key] in lines.iter().filter(|_| self.chosen > 0) {
            write!(f, "\n  {:>width$}  {}", one_line(score), one_line(key))?;
        }
        match self.chosen.saturating_sub(SHOWN as u64) {
            0 => Ok(()),
            more => write!(f, "\n  and {more} more"),
        }
    }
}

/// Leaves each stream only its rows of the step's sample.
pub fn add<'a>(run: &mut Run<'a>, chosen: &mut [Chosen<'a>], sources: &Sources, shared: &Shared) -> Result<()> {
    // Rejects that are retried were in the sample.
    let Some(sample) = run.step.sample.as_ref().filter(|_| !sources.is_replaced) else { return Ok(()) };
    sample.validate()?;
    if let Some(Chosen { name, .. }) = chosen.iter().find(|chosen| chosen.options.is_incremental()) {
        return Err(Error::usage(format!("a sample is chosen from all rows, but {name} is read incrementally"))
            .hint("give the step `cursor: null` and `new_files: false`, or land the rows in `store.NAME` first"));
    }
    let options: Vec<StreamOptions> = chosen.iter().map(|own| links::bare_options(own.options)).collect();
    let bare: Vec<Chosen> =
        chosen.iter().zip(&options).map(|(own, options)| Chosen { options, ..own.clone() }).collect();
    let family = Family::of(&sample.root, &bare)?;
    let (sampled, filters) = draw(sample, (&bare, &family), (sources, shared), Room::within(run.memory))?;
    // Every stream's rows depend on those of the others.
    let revisions: Vec<&String> = bare.iter().map(|own| &own.stream.revision).collect();
    let revision = id::digest(&format!("{sample:?} {options:?} {revisions:?}"));
    for (chosen, filter) in chosen.iter_mut().zip(filters) {
        chosen.stream.may_be_empty |= sampled.chosen > 0;
        chosen.stream.revision.clone_from(&revision);
        chosen.additions.after_sql.insert(0, Arc::new(filter));
    }
    let unrelated = bare.iter().zip(&family.kinships).filter(|(_, kinship)| **kinship == Kinship::Unrelated);
    let unrelated: Vec<String> = unrelated.map(|(own, _)| own.name.to_string()).collect();
    run.report.notices.push(Notice::note(&sampled));
    run.report.notices.extend((!unrelated.is_empty()).then(|| {
        Notice::warning(format!(
            "the sample has no rows of {}: by their `refs`, they are neither descendants of {} nor ancestors of those",
            names::listed(&unrelated),
            sampled.root
        ))
    }));
    run.report.samples.push(sampled);
    Ok(())
}

/// Gives a filter for each stream.
fn draw<'a>(
    sample: &Sample,
    (chosen, family): (&[Chosen<'a>], &Family),
    (sources, shared): (&Sources, &'a Shared),
    mut room: Room,
) -> Result<(Sampled, Vec<Filter>)> {
    let (weights, spools) = (family.weights(sample.score.as_ref(), chosen)?, &sources.context.spools);
    let members = links::open(chosen, family, shared)?;
    let links = links::find(family, &members)?;
    let sampled = Sampled { root: chosen[family.root].name.to_string(), ..Sampled::default() };
    let Some(root) = &members[family.root] else {
        return Ok((sampled, chosen.iter().map(|_| Filter::default()).collect()));
    };
    let to_root = family.relations.iter().find(|own| own.parent == family.root).map(|own| own.by);
    let named_by =
        to_root.map_or(&[][..], |by| if by.parent_columns.is_empty() { &by.columns } else { &by.parent_columns });
    let mut roots = Roots::new(&root.shaper.schema, root.key(named_by)?, spools())?;
    let by_expression = match &sample.score {
        Some(Score::Sql(sql)) => {
            let (root, top) = ((&chosen[family.root], sample.root.as_str()), sample.top.min(u32::MAX.into()) as usize);
            Some(expression::best(sql, root, (&roots.identity, top), (sources, shared))?)
        }
        _ => None,
    };

    let (mut census, mut registers) = (Census::new(chosen.len(), &links, spools, &mut room), Vec::new());
    for (stream, member) in members.into_iter().enumerate() {
        let roots = (stream == family.root).then_some(&mut roots);
        registers.push(member.map(|member| census.count(stream, &member, roots)).transpose()?);
    }
    let (graph, top) = (census.join(family)?, roots.reserve(sample.top, &mut room)?);
    let ranking = match by_expression {
        Some(ranking) => ranking,
        None => {
            let mut weigher = Weigher::new(&graph, family, &weights, &mut room)?;
            roots.best(top, |root| shared.progress.check().map(|()| weigher.score(root)))?
        }
    };

    let mut walk = Walk::new(&graph);
    roots.each(|root, hash, _| {
        if ranking.hashes.contains(&hash) {
            walk.visit(family.root, root);
        }
        Ok(())
    })?;
    walk.spread(Direction::ToChildren, |_, _| true);
    walk.spread(Direction::ToParents, |_, _| true);
    let mut filters = Vec::new();
    for (stream, register) in registers.into_iter().enumerate() {
        filters.push(register.map(|own| own.filter(&walk, stream, &mut room)).transpose()?.unwrap_or_default());
    }
    let (key, chosen, of) = (roots.identity.names, ranking.hashes.len() as u64, roots.count.into());
    Ok((Sampled { key, chosen, of, scores: ranking.named, ..sampled }, filters))
}
