//! The rules by the names that lead to them, and which of those names the rows have had.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{Listed, Protect, Rule};

pub struct Node {
    pub name: String,
    folded: String,
    /// For its value, or for the members that are not listed.
    pub rule: Rule,
    /// Its place among the listed.
    entry: Option<usize>,
    listed: Vec<Node>,
    /// Stands for the other members, if any is listed.
    others: Option<Box<Node>>,
    is_seen: AtomicBool,
    /// Whether it is text, whose members show only in its values.
    is_open: AtomicBool,
    pub has_old_year: AtomicBool,
}

/// Writes only once, since all lanes share the flag.
pub fn raise(flag: &AtomicBool) {
    if !flag.load(Relaxed) {
        flag.store(true, Relaxed);
    }
}

impl Node {
    fn new(name: &str, rule: Rule) -> Self {
        let (is_seen, is_open, has_old_year) = Default::default();
        let (name, folded) = (name.to_owned(), name.to_lowercase());
        Self { name, folded, rule, entry: None, listed: Vec::new(), others: None, is_seen, is_open, has_old_year }
    }

    fn insert(&mut self, names: &[&str], entry: usize, rule: &Rule) {
        let Some((name, rest)) = names.split_first() else {
            (self.entry, self.rule) = (Some(entry), rule.clone());
            return;
        };
        // Two names that differ only in case stay apart if each has a rule.
        let is_alike = |own: &Self| own.folded == name.to_lowercase() && (!rest.is_empty() || own.entry.is_none());
        let exact = self.listed.iter().position(|own| own.name == *name);
        let at = exact.or_else(|| self.listed.iter().position(is_alike)).unwrap_or(self.listed.len());
        if at == self.listed.len() {
            self.listed.push(Self::new(name, Rule::Drop));
        }
        self.listed[at].insert(rest, entry, rule);
    }

    fn hand_down(&mut self) {
        self.others = self.has_listed().then(|| Self::new("*", self.rule.clone()).into());
        for member in &mut self.listed {
            if member.entry.is_none() {
                member.rule = self.rule.clone();
            }
            member.hand_down();
        }
    }

    pub fn has_listed(&self) -> bool {
        !self.listed.is_empty()
    }

    fn named(&self, name: &str) -> Option<&Self> {
        let is_alike = |own: &&Self| match name.is_ascii() {
            true => own.folded.eq_ignore_ascii_case(name),
            false => own.folded == name.to_lowercase(),
        };
        self.listed.iter().find(|own| own.name == name).or_else(|| self.listed.iter().find(is_alike))
    }

    fn others(&self) -> &Self {
        self.others.as_deref().unwrap_or(self)
    }

    /// A name with dots is listed as a path is.
    pub fn member(&self, name: &str) -> &Self {
        let found = name.split('.').try_fold(self, Self::named);
        found.inspect(|own| raise(&own.is_seen)).unwrap_or_else(|| self.unlisted(name))
    }

    /// `a.b` lies within `a`, and is not kept unless that is.
    fn unlisted(&self, name: &str) -> &Self {
        let others = self.others();
        let within = name.split_once('.').filter(|_| others.rule == Rule::Keep).and_then(|(first, rest)| {
            let above = self.named(first).filter(|above| !matches!(above.rule, Rule::Reveal { .. }))?;
            Some(above.member(rest))
        });
        within.unwrap_or(others)
    }

    /// Like [`Self::member`], but no column is kept by a rule that is spelt exactly as one of the `all` others.
    pub fn column(&self, name: &str, all: &[&str]) -> &Self {
        let found = self.member(name);
        let is_twin = found.entry.is_some() && found.name != name && found.folded == name.to_lowercase();
        if is_twin && found.rule == Rule::Keep && all.contains(&found.name.as_str()) { self.others() } else { found }
    }

    fn flags(&self) -> Vec<&AtomicBool> {
        let own = [&self.is_seen, &self.is_open, &self.has_old_year];
        own.into_iter().chain(self.listed.iter().flat_map(Self::flags)).collect()
    }

    pub fn open(&self) {
        raise(&self.is_open);
    }

    /// Visits all below it that have a rule of their own, with whether they lie within text.
    fn each<'a>(&'a self, is_within_text: bool, visit: &mut impl FnMut(usize, &'a Self, bool)) {
        for member in &self.listed {
            let is_within_text = is_within_text || self.is_open.load(Relaxed);
            member.entry.into_iter().for_each(|entry| visit(entry, member, is_within_text));
            member.each(is_within_text, visit);
        }
    }
}

pub struct Tree {
    pub(super) root: Node,
    pub listed: Vec<Listed>,
}

impl Tree {
    pub fn new(rules: &Protect) -> Self {
        let mut root = Node::new("", rules.others.clone().unwrap_or(Rule::Drop));
        let mut entries: Vec<_> = rules.listed.iter().enumerate().collect();
        // `a.*` is the rule for `a`, and wins over it.
        entries.sort_by_key(|(_, listed)| listed.path.ends_with(".*"));
        for (entry, Listed { path, rule, .. }) in entries {
            root.insert(&path.strip_suffix(".*").unwrap_or(path).split('.').collect::<Vec<_>>(), entry, rule);
        }
        root.hand_down();
        Self { root, listed: rules.listed.clone() }
    }

    /// The rule for a path, or for a column that `nested` makes of one.
    pub fn rule_of(&self, path: &str) -> &Rule {
        let path = if self.root.named(path).is_some() { path.to_owned() } else { path.replace("__", ".") };
        &path.split('.').fold(&self.root, |node, name| node.named(name).unwrap_or(node.others())).rule
    }

    pub(super) fn entry_of(&self, node: &Node) -> Option<&Listed> {
        node.entry.map(|entry| &self.listed[entry])
    }

    /// Whether the column has rules for its members.
    pub fn looks_into(&self, column: &str) -> bool {
        self.root.named(column).is_some_and(Node::has_listed)
    }

    fn those(&self, is_meant: impl Fn(&Node, bool) -> bool) -> Vec<&Listed> {
        let mut found = Vec::new();
        let mut visit = |entry, node, is_within_text| found.extend(is_meant(node, is_within_text).then_some(entry));
        self.root.each(false, &mut visit);
        found.into_iter().map(|entry: usize| &self.listed[entry]).collect()
    }

    /// What the rows have shown of each name, for the same tree in another process.
    pub fn marks(&self) -> Vec<bool> {
        self.root.flags().into_iter().map(|flag| flag.load(Relaxed)).collect()
    }

    pub fn add_marks(&self, marks: &[bool]) {
        self.root.flags().into_iter().zip(marks).filter(|(_, mark)| **mark).for_each(|(flag, _)| raise(flag));
    }

    pub fn seen(&self) -> Vec<&Listed> {
        self.those(|node, _| node.is_seen.load(Relaxed))
    }

    /// Until `all_is_read`, those within text may yet come.
    pub fn unseen(&self, all_is_read: bool) -> Vec<&Listed> {
        self.those(|node, is_within_text| !node.is_seen.load(Relaxed) && (all_is_read || !is_within_text))
    }

    /// Those for which `year` has given a year that lies 90 or more back.
    pub fn with_old_years(&self) -> Vec<&Listed> {
        self.those(|node, _| node.has_old_year.load(Relaxed))
    }

    /// What becomes of each column. One with listed members is given as those, and `NAME.*` for the rest.
    pub fn fates<'a>(&'a self, columns: &[&str]) -> Vec<(String, &'a Rule)> {
        let mut fates = Vec::new();
        for column in columns {
            let node = self.root.column(column, columns);
            node.each(false, &mut |entry, own: &'a Node, _| fates.push((self.listed[entry].path.clone(), &own.rule)));
            fates.push((if node.has_listed() { format!("{column}.*") } else { (*column).to_owned() }, &node.rule));
        }
        fates
    }
}
