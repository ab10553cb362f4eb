//! `protect` and `reveal` in a step: what they refuse, and the stage that they add.

mod censor;
mod custody;
mod gather;
mod guard;
mod verdict;

use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};
use transship_core::{Error, Result, Wishes, tag};
use transship_transform::protect::{Protect, Reveal, Rule, Sensor, Tree};

pub use self::censor::Censor;
pub use self::custody::{Custody, WITHHELD_ERROR, in_custody};
pub use self::gather::read_gathered;
pub use self::guard::{Guard, Guarding, Witnessed};
pub use self::verdict::Protected;
use crate::choose::Chosen;
use crate::run::Run;
use crate::shaper::Rules;
use crate::sources::Sources;
use crate::{Step, StreamOptions};

impl StreamOptions {
    /// Those of `protect`, or of `reveal`.
    pub(crate) fn rules(&self) -> Option<&Protect> {
        self.protect.as_ref().or(self.reveal.0.as_ref())
    }

    /// Gives them the rules of the stream that they are for tombstones of. Those have only a key, and their mark.
    pub(crate) fn with_rules_of(self, stream: &Self) -> Self {
        let protect = stream.protect.clone().map(|rules| rules.all_optional().keeping("_deleted"));
        Self { protect, reveal: Reveal(stream.reveal.0.clone().map(Protect::all_optional)), ..self }
    }

    pub(crate) fn hides_cursor(&self) -> bool {
        self.cursor.as_ref().is_some_and(|column| !self.keeps(column))
    }

    /// Whether the column leaves as it is.
    fn keeps(&self, column: &str) -> bool {
        self.rules().is_none_or(|rules| *Tree::new(rules).rule_of(&self.renamed(column)) == Rule::Keep)
    }
}

impl Step {
    /// The options that some stream may get, each with its name or pattern.
    pub(crate) fn effective_options(&self) -> Vec<(&str, &StreamOptions)> {
        let named = self.streams.iter().filter(|(name, _)| !name.starts_with('!'));
        let named: Vec<_> = named.map(|(name, own)| (name.as_str(), own)).collect();
        if named.is_empty() { vec![("*", &self.options)] } else { named }
    }

    /// Whether it handles protected values, and is yet to be given a custody for them.
    pub(crate) fn lacks_custody(&self) -> bool {
        self.custody.is_none() && self.effective_options().iter().any(|(_, own)| own.rules().is_some())
    }
}

/// Refuses what is wrong whatever the source holds.
pub fn validate(step: &Step) -> Result<()> {
    let all = step.effective_options();
    let is_protected = all.iter().any(|(_, own)| own.protect.is_some());
    for (name, own) in all {
        if own.reveal.0.is_some() && is_protected {
            return Err(Error::usage("a step cannot have both `protect` and `reveal`").hint("use two steps"));
        }
        if own.reveal.0.is_some() && !step.to.on_site {
            return Err(Error::usage("`reveal` writes only to a connection that is marked as on site")
                .hint("if the destination is on site, give it `on_site: true`"));
        }
        match &own.protect {
            None if is_protected => {
                return Err(Error::usage(format!("the stream {name:?} has no `protect`, and another in its step has"))
                    .hint("if all of it may leave, give it `protect: {\"*\": keep}`"));
            }
            Some(Protect { others: None, .. }) => {
                let of = if name == "*" { String::new() } else { format!(" of {name:?}") };
                return Err(Error::usage(format!("`protect`{of} does not say what becomes of unlisted columns"))
                    .hint("add `\"*\": drop` or `\"*\": keep`, which as a flag is `--set 'protect.*=drop'`"));
            }
            Some(_) => refuse_conflicts(own)?,
            None => {}
        }
    }
    Ok(())
}

fn refuse_conflicts(options: &StreamOptions) -> Result<()> {
    if let Some(column) = options.map.keys().find(|column| !options.keeps(column)) {
        return Err(Error::usage(format!(
            "`map` would put the values of {column:?} in the workbook, and it is not kept"
        ))
        .hint("give it the rule `keep`, or take it out of `map`"));
    }
    let is_dropped = |column: &&String| {
        options.rules().is_some_and(|rules| *Tree::new(rules).rule_of(&options.renamed(column)) == Rule::Drop)
    };
    options.partition_by.iter().find(is_dropped).map_or(Ok(()), |column| {
        Err(Error::usage(format!("`partition_by` names {column:?}, which `protect` drops"))
            .hint("give it another rule"))
    })
}

/// A key that the source has declared lapses with its columns, unless a merge was asked for.
fn settle_key(chosen: &mut Chosen, tree: &Tree) -> Result<()> {
    let options = chosen.options;
    let key = options.key_of(&chosen.stream, |name| tree.listed.iter().any(|listed| listed.path == name));
    let Some(lost) = key.iter().find(|name| !tree.rule_of(name).keeps_identity()) else { return Ok(()) };
    // Rows that a cursor reads again must find their earlier selves.
    let needs_key =
        options.mode == Some(transship_core::Mode::Merge) || (options.mode.is_none() && options.cursor.is_some());
    if options.key.is_empty() && !needs_key {
        (chosen.stream.key, chosen.stream.key_is_enforced) = (Vec::new(), false);
        return Ok(());
    }
    let rule = tree.rule_of(lost).name();
    Err(Error::usage(format!(
        "the key of {} has the column {lost:?}, whose rule `{rule}` tells no rows apart",
        chosen.name
    ))
    .hint("give it the rule `token`, or use `mode: append` without a `key`"))
}

/// Both ends of a ref need the same rule, or they would not join, and one would give the other away.
fn settle_refs(at: usize, chosen: &mut [Chosen], trees: &[Option<Arc<Tree>>]) -> Result<()> {
    let Some(tree) = &trees[at] else { return Ok(()) };
    let mut refs = std::mem::take(&mut chosen[at].refs);
    let is_lost = |rule: &Rule| !rule.keeps_identity();
    refs.retain(|own| !own.columns.iter().any(|name| is_lost(tree.rule_of(name))));
    for own in refs {
        let parent = chosen.iter().zip(trees).find(|(other, _)| other.name == own.parent);
        let Some((parent, Some(its_tree))) = parent else {
            chosen[at].refs.push(own);
            continue;
        };
        let key = parent.options.key_of(&parent.stream, |_| false);
        let theirs = if own.parent_columns.is_empty() { &key } else { &own.parent_columns };
        if theirs.iter().any(|name| is_lost(its_tree.rule_of(name))) {
            continue;
        }
        let differs = |(ours, theirs): &(&String, &String)| tree.rule_of(ours) != its_tree.rule_of(theirs);
        if let Some((ours, theirs)) =
            own.columns.iter().zip(theirs).find(differs).filter(|_| parent.options.protect.is_some())
        {
            let rules = [tree.rule_of(ours), its_tree.rule_of(theirs)].map(Rule::name);
            return Err(Error::usage(format!(
                "{ours:?} of {} has the rule `{}`, and refers to {theirs:?} of {}, which has `{}`",
                chosen[at].name, rules[0], parent.name, rules[1]
            ))
            .hint("give both the same rule"));
        }
        chosen[at].refs.push(own);
    }
    Ok(())
}

/// No rule reaches into a file.
fn refuse_attachments(run: &Run, options: &StreamOptions) -> Result<()> {
    let described = run.step.from.streams.values().flat_map(|endpoint| &endpoint.attachments);
    let places =
        options.attachments.iter().chain(described).filter_map(|(name, entry)| Some((name, entry.to.as_ref()?)));
    for (name, place) in places.filter(|_| options.protect.is_some()) {
        if !run.context.connection(place).on_site {
            return Err(Error::usage(format!("`protect` cannot change the files of the attachment {name:?}"))
                .hint("keep them in a connection that has `on_site: true`, or fetch them in another step"));
        }
    }
    Ok(())
}

/// A stream's name goes into the destination, the state and every report.
pub fn refuse_personal_name(stream: &str) -> Result<()> {
    if !Sensor::names_someone(stream) {
        return Ok(());
    }
    Err(Error::usage("a stream has an id in its name, as where each person has a file, and no rule changes a name")
        .hint("read such files as one stream, with a pattern such as `folder/*.json`, or give it a name with `as`"))
}

/// Comes after all other stages.
pub fn add(run: &Run, chosen: &mut [Chosen], sources: &Sources) -> Result<()> {
    let tree = |own: &Chosen| {
        let rules = own.options.rules()?.clone().keeping(transship_sql::ORIGIN_COLUMN);
        // Rejects are only some of the rows, and their step has checked its names.
        let is_retry = sources.is_replaced && own.options.tracer.is_none() && own.options.portion.is_none();
        Some(Arc::new(Tree::new(&if is_retry { rules.all_optional() } else { rules })))
    };
    let trees: Vec<Option<Arc<Tree>>> = chosen.iter().map(tree).collect();
    (0..chosen.len()).try_for_each(|at| settle_refs(at, chosen, &trees))?;
    let siblings: Arc<[Arc<Tree>]> = trees.iter().flatten().cloned().collect();
    for (own, tree) in chosen.iter_mut().zip(trees) {
        let Some(tree) = tree else { continue };
        if own.options.protect.is_some() && own.options.rename.is_none() {
            refuse_personal_name(&own.name.to_string())?;
        }
        settle_key(own, &tree)?;
        refuse_attachments(run, own.options)?;
        let guard = Arc::new(Guard::new(run, own, tree, siblings.clone())?);
        own.additions.after_sql.push(guard.clone());
        own.additions.guard = Some(guard);
    }
    Ok(())
}

/// Tells the source of the columns that its files must have. Those of a query's result are not the source's.
pub fn guarding(options: &StreamOptions, rules: &Rules, wishes: Wishes) -> Wishes {
    let Some(protect) = options.protect.as_ref().filter(|_| !options.makes_rows()) else { return wishes };
    let required = protect.listed.iter().filter(|listed| !listed.is_optional).map(|listed| listed.path.as_str());
    let columns = required.flat_map(|path| [path, path.split('.').next().unwrap_or(path)]);
    let guarded = columns.map(|name| rules.source_name(name)).collect();
    Wishes { guarded, keeps_unguarded: protect.others == Some(Rule::Keep), ..wishes }
}

/// The destination's columns, as the source is told of them. Those that a rule has made say nothing of the source's
/// values, which are read as they are written unless a check needs their type.
pub fn as_written(options: &StreamOptions, existing: Option<SchemaRef>) -> Option<SchemaRef> {
    let Some(rules) = options.rules() else { return existing };
    let (tree, existing) = (Tree::new(rules), existing.map(|schema| schema.fields().clone()).unwrap_or_default());
    let is_checked =
        |path: &str| options.checks.iter().any(|check| check.text.to_lowercase().contains(&path.to_lowercase()));
    let is_untouched = |name: &str| *tree.rule_of(name) == Rule::Keep && !tree.looks_into(name);
    let is_respelt = |rule: &Rule| !matches!(rule, Rule::Keep | Rule::Shift { .. });
    let written = rules
        .listed
        .iter()
        .filter(|own| is_respelt(&own.rule) && !is_checked(&own.path) && !tree.looks_into(&own.path));
    let others = existing
        .iter()
        .filter(|field| is_untouched(field.name()) || (tag::is_json(field) && tree.looks_into(field.name())));
    let fields = others.cloned().chain(written.map(|own| Arc::new(tag::as_written(&own.path))));
    Some(Arc::new(Schema::new(fields.collect::<Vec<_>>())))
}
