//! Chooses columns or streams by name, glob or regular expression.

use regex::{Regex, RegexBuilder};
use transship_core::{Error, Result, names};

#[derive(Debug, Clone)]
struct Pattern {
    text: String,
    excludes: bool,
    /// `None` for a plain name.
    expression: Option<Regex>,
    /// What it means unless something has the whole of it for a name: `a,b` is `a` and `b`.
    parts: Vec<Pattern>,
}

/// `name`, `pre*`, `/^regex$/`, or any of them after `!` to leave out. Letter case counts only to break a tie.
#[derive(Debug, Clone, Default)]
pub struct Patterns(Vec<Pattern>);

impl Pattern {
    fn parse(written: &str) -> Result<Self> {
        let text = written.strip_prefix('!').unwrap_or(written);
        let regular = text.strip_prefix('/').and_then(|rest| rest.strip_suffix('/'));
        let glob = || format!("^{}$", regex::escape(text).replace(r"\*", ".*").replace(r"\?", "."));
        let source = regular.map(str::to_owned).or_else(|| text.contains(['*', '?']).then(glob));
        let build =
            |source: String| RegexBuilder::new(&source).case_insensitive(true).dot_matches_new_line(true).build();
        let expression = source
            .map(build)
            .transpose()
            .map_err(|cause| Error::usage(format!("{text:?} is not a pattern: {cause}")))?;
        let parts = written.split(',').filter(|_| regular.is_none() && written.contains(','));
        let parts = parts.map(|part| Self::parse(part.trim())).collect::<Result<_>>()?;
        Ok(Self { text: text.to_owned(), excludes: text.len() < written.len(), expression, parts })
    }

    fn is_match(&self, name: &str) -> bool {
        self.text.to_lowercase() == name.to_lowercase() || self.expression.as_ref().is_some_and(|e| e.is_match(name))
    }

    fn reaches_inside(&self) -> bool {
        self.text.contains(if self.text.starts_with('/') { r"\." } else { "." })
    }

    fn may_include(&self, name: &str) -> bool {
        (self.is_match(name) && !self.excludes) || self.parts.iter().any(|part| part.may_include(name))
    }
}

impl Patterns {
    /// Whether `text` is more than a plain name.
    pub fn is_pattern(text: &str) -> bool {
        text.contains(['*', '?', '/']) || text.starts_with('!')
    }

    pub fn parse(patterns: &[String]) -> Result<Self> {
        patterns.iter().map(|text| Pattern::parse(text)).collect::<Result<_>>().map(Self)
    }

    /// For fields within fields. `known` are the dotted paths that there are, as far as that is known.
    pub fn over(self, known: &[String]) -> Paths {
        let is_known = |pattern: &Pattern| known.contains(&pattern.text);
        let whole = self.0.into_iter().flat_map(|p| if p.parts.is_empty() || is_known(&p) { vec![p] } else { p.parts });
        Paths(whole.map(|pattern| (is_known(&pattern), pattern)).collect())
    }

    /// True for every name that [`Self::choose`] could choose, whatever the other names are.
    pub fn may_choose(&self, name: &str) -> bool {
        let is_included =
            self.0.first().is_none_or(|first| first.excludes) || self.0.iter().any(|pattern| pattern.may_include(name));
        is_included && !self.0.last().is_some_and(|last| last.excludes && last.text == name)
    }

    /// The positions of the chosen items, in the order of the patterns. An item answers to any of its `names`, and
    /// only a plain name chooses one that is `shy`.
    ///
    /// A plain name that matches nothing is an error: a misspelt `!password` must not let the column through.
    pub fn choose(&self, what: &str, names: &[Vec<String>], shy: impl Fn(usize) -> bool) -> Result<Vec<usize>> {
        let (owners, spellings): (Vec<usize>, Vec<&String>) =
            names.iter().enumerate().flat_map(|(index, names)| names.iter().map(move |name| (index, name))).unzip();
        let position = |pattern: &Pattern| names::line_up(&[&pattern.text], &spellings)[0].map(|found| owners[found]);
        let is_whole = |pattern: &Pattern| pattern.parts.is_empty() || position(pattern).is_some();
        let patterns: Vec<&Pattern> =
            self.0.iter().flat_map(|p| if is_whole(p) { std::slice::from_ref(p) } else { &p.parts }).collect();
        let bold = || (0..names.len()).filter(|index| !shy(*index));
        let mut chosen: Vec<usize> =
            if patterns.first().is_none_or(|first| first.excludes) { bold().collect() } else { Vec::new() };
        for pattern in patterns {
            let matched: Vec<usize> = match (position(pattern), &pattern.expression) {
                (Some(index), _) => vec![index],
                (None, Some(expression)) => {
                    bold().filter(|index| names[*index].iter().any(|name| expression.is_match(name))).collect()
                }
                (None, None) => Vec::new(),
            };
            if matched.is_empty() && !(pattern.excludes && pattern.expression.is_some()) {
                let error = Error::usage(format!("no {what} matches {:?}", pattern.text)).lacking(&pattern.text);
                return Err(error.hint(names::suggest(
                    &pattern.text,
                    &names.iter().filter_map(|names| names.first()).collect::<Vec<_>>(),
                )));
            }
            if pattern.excludes {
                chosen.retain(|index| matched.binary_search(index).is_err());
            } else {
                let new: Vec<usize> = matched.into_iter().filter(|index| !chosen.contains(index)).collect();
                chosen.extend(new);
            }
        }
        Ok(chosen)
    }
}

/// Patterns for the fields of nested records, each with whether it is some field's exact path.
///
/// One that has a dot may name a field within another. What holds for a field holds for all within it, and the last
/// pattern that matches wins.
#[derive(Debug, Clone)]
pub struct Paths(Vec<(bool, Pattern)>);

impl Paths {
    pub fn keeps(&self, path: &[&str]) -> bool {
        let matches = |(is_exact, pattern): &&(bool, Pattern)| {
            let depths = 1..=if pattern.reaches_inside() { path.len() } else { path.len().min(1) };
            depths
                .map(|depth| path[..depth].join("."))
                .any(|name| if *is_exact { pattern.text == name } else { pattern.is_match(&name) })
        };
        let unnamed = || self.0.first().is_none_or(|(_, first)| first.excludes);
        self.0.iter().rfind(matches).map_or_else(unnamed, |(_, last)| !last.excludes)
    }

    /// Keeps these fields too, unless a pattern leaves them out.
    pub fn add_key(&mut self, key: &[String]) {
        if self.0.first().is_some_and(|(_, first)| !first.excludes) {
            let exact =
                |name: &String| Pattern { text: name.clone(), excludes: false, expression: None, parts: Vec::new() };
            let unnamed = key.iter().filter(|name| self.0.iter().all(|(_, known)| known.text != **name));
            let new: Vec<_> = unnamed.map(|name| (true, exact(name))).collect();
            self.0.splice(..0, new);
        }
    }

    pub fn reaches_inside(&self) -> bool {
        self.0.iter().any(|(_, pattern)| pattern.reaches_inside())
    }

    /// Whether some field within this one may be kept, whatever fields it has.
    pub fn may_keep_within(&self, path: &[&str]) -> bool {
        let within = format!("{}.", path.join(".")).to_lowercase();
        let mut inner = self.0.iter().map(|(_, pattern)| pattern).filter(|own| !own.excludes && own.reaches_inside());
        inner.any(|own| own.expression.is_some() || own.text.to_lowercase().starts_with(&within))
    }

    /// Each with whether it is left out.
    pub fn plain_names(&self) -> impl Iterator<Item = (&String, bool)> {
        self.0.iter().filter(|(_, own)| own.expression.is_none()).map(|(_, own)| (&own.text, own.excludes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMES: [&str; 6] = ["id", "ID", "Name", "internal_a", "a,b", "price?"];

    fn chosen(patterns: &[&str]) -> Result<Vec<&'static str>> {
        let patterns = Patterns::parse(&patterns.iter().map(|text| text.to_string()).collect::<Vec<_>>())?;
        let names: Vec<_> = patterns
            .choose("column", &NAMES.map(|name| vec![name.to_owned()]), |_| false)?
            .into_iter()
            .map(|index| NAMES[index])
            .collect();
        assert!(names.iter().all(|name| patterns.may_choose(name)));
        Ok(names)
    }

    #[test]
    fn chooses_in_the_order_written() {
        assert_eq!(chosen(&["name", "ID"]).unwrap(), ["Name", "ID"]);
        assert_eq!(chosen(&["name,id", "a,b", "price?"]).unwrap(), ["Name", "id", "a,b", "price?"]);
        assert_eq!(chosen(&["*", "!/^internal_/", "!ID"]).unwrap(), ["id", "Name", "a,b", "price?"]);
        assert_eq!(chosen(&["!i*", "id"]).unwrap(), ["Name", "a,b", "price?", "id"]);
    }

    #[test]
    fn a_misspelt_exclusion_is_an_error() {
        assert_eq!(
            chosen(&["!nmae"]).unwrap_err().to_string(),
            "no column matches \"nmae\"\n  hint: did you mean \"Name\"?"
        );
    }
}
