//! Which files a round takes.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;
use transship_core::{Abilities, Error, Mode, Result, SourceFile, StreamName, id};
use transship_store::Holding;

use super::Gate;
use super::failures::Failures;
use super::sharing::Sharing;
use crate::checks::Survey;
use crate::increment::Increment;
use crate::job::Job;
use crate::sources::Located;
use crate::{Progress, Step};

const ROUND_BYTES: (u64, u64) = (1 << 20, 256 << 20);

/// What a step knows of its files from round to round.
pub struct Dealer {
    pub(super) gate: Option<Arc<Gate>>,
    pub(super) sharing: Option<Sharing>,
    /// Whether a round keeps its turn from start to end, and writes straight to the destination.
    pub(super) is_direct: bool,
    pub(super) failures: Failures,
    /// The files that the first round found, each with its stream's share for one round. Later ones are for the next run.
    found: Option<HashSet<u64>>,
    shares: IndexMap<StreamName, (u64, u64)>,
    /// The keys and revisions of those that it has committed. Another instance may note other revisions for its copies.
    committed: HashSet<(u64, String)>,
    pub(super) deal: Deal,
}

/// What one round has been dealt. Keys here tell apart the files of different streams.
#[derive(Default)]
pub struct Deal {
    pub files: Vec<SourceFile>,
    /// Those that it reads only for their types, so that a new table holds the values of later rounds too.
    pub typed: Vec<SourceFile>,
    /// Whether a later round has files to take, unless another instance does.
    pub has_more: bool,
    pub leaves_some: bool,
    /// Whether the step also has streams that are read whole, which only one round may commit.
    pub is_mixed: bool,
    /// Whether a file of such a stream is still being written.
    pub is_postponed: bool,
    /// Whether its rows wait in the spool for a second turn.
    pub is_held: bool,
    /// Whether another instance's commit has made its rows unfit to follow.
    pub is_overtaken: bool,
    /// By job: what it reads in full, and the files that must be merged before its own.
    pub follows: Vec<(usize, Located, HashSet<u64>)>,
    others: Vec<Holding>,
    /// For each stored file, whether all that the step reads of it is committed once this round is.
    through: IndexMap<String, bool>,
}

/// The untaken files of one stream of the source.
#[derive(Default)]
struct Pile {
    files: IndexMap<u64, SourceFile>,
    /// In a merge the last file wins.
    is_ordered: bool,
    /// A cursor would pass over the rows of a file that came after its neighbours.
    is_whole: bool,
    earlier: HashSet<u64>,
    /// The keys of those that some round of this run will take.
    open: HashSet<u64>,
}

/// How many of these files, and of their bytes, one round takes. Every round lists all the files, and reads and writes
/// the list of taken ones, so the more files there are, the fewer rounds pay.
fn share_of(files: &[&SourceFile]) -> (u64, u64) {
    let (count, bytes) = (files.len() as u64, files.iter().map(|file| file.size).sum::<u64>());
    let rounds = (60_000 / count.max(1)).clamp(4, 24);
    (count.div_ceil(rounds).max(4), (bytes / rounds).clamp(ROUND_BYTES.0, ROUND_BYTES.1))
}

/// Makes a file's key one among those of all streams, and back.
fn salt(stream: &StreamName) -> u64 {
    u64::from_str_radix(&id::digest(&stream.to_string()), 16).unwrap_or_default()
}

pub fn files_of(input: &Located, job: &Job) -> Result<Vec<SourceFile>> {
    let (files, salt) =
        (input.source.files(&input.stream, job.increment().and_then(Increment::taken))?, salt(&input.stream.name));
    Ok(files.into_iter().map(|file| SourceFile { key: file.key ^ salt, ..file }).collect())
}

/// Whether its rows depend on nothing that another instance's commit could change, but the destination's columns.
fn can_wait(job: &Job) -> bool {
    let options = job.chosen.options;
    let looks_elsewhere = !(options.attachments.is_empty() && options.lookup.is_empty() && options.map.is_empty());
    options.new_files && options.cursor.is_none() && !looks_elsewhere && !Survey::is_needed(&job.chosen)
}

impl Dealer {
    pub(super) fn new(step: &Step, sharing: Option<Sharing>) -> Self {
        let is_direct = sharing.is_none() || step.sample.is_some() || step.approve;
        let (failures, found, shares, committed, deal) = Default::default();
        Self { gate: step.arrivals.gate.clone(), sharing, is_direct, failures, found, shares, committed, deal }
    }

    pub(super) fn take_turn(&mut self, progress: &Progress) -> Result<()> {
        self.sharing.iter_mut().try_for_each(|sharing| sharing.take_turn(progress))
    }

    pub(super) fn begin_round(&mut self, progress: &Progress) -> Result<()> {
        self.deal = Deal::default();
        progress.check().and_then(|()| self.take_turn(progress))
    }

    pub(super) fn end_round(&mut self) {
        if let Some(sharing) = &mut self.sharing {
            sharing.files = None;
            sharing.end_turn();
        }
    }

    pub(super) fn is_through(&self, stored: &str) -> bool {
        self.deal.through.get(stored) == Some(&true)
    }

    pub(super) fn is_pending(&self, file: &SourceFile) -> bool {
        !file.is_taken && !self.committed.contains(&(file.key, file.revision.clone()))
    }

    fn is_settled(&self, file: &SourceFile) -> bool {
        self.gate.as_ref().is_none_or(|gate| gate.admits(file))
    }

    fn has_failed(&self, file: &SourceFile) -> bool {
        self.failures.has(file) || self.gate.as_ref().is_some_and(|gate| gate.has_failed(file))
    }

    /// Says whether the step is over. If the rest is with other instances, it first waits for one of them.
    pub(super) fn after_commit(&mut self, progress: &Progress) -> Result<bool> {
        self.end_round();
        self.committed.extend(self.deal.files.iter().map(|file| (file.key, file.revision.clone())));
        let Deal { files, has_more, others, .. } = &self.deal;
        if !files.is_empty() {
            self.failures.note_success();
        } else if let Some(sharing) = self.sharing.as_ref().filter(|_| *has_more && !others.is_empty()) {
            sharing.wait(progress, |now| Ok(others.iter().all(|holding| now.contains(holding))))?;
        }
        Ok(!has_more)
    }

    /// Adds a pile's share to the deal.
    fn deal_from(&mut self, name: &StreamName, pile: &mut Pile, leased: &HashSet<u64>) {
        if pile.is_whole && pile.files.values().any(|file| self.has_failed(file)) {
            return;
        }
        let is_found = |file: &SourceFile| self.found.as_ref().is_none_or(|found| found.contains(&file.key));
        let open =
            pile.files.values().filter(|file| is_found(file) && self.is_settled(file) && !self.failures.has(file));
        let open: Vec<&SourceFile> = open.collect();
        let share = self.shares.entry(name.clone()).or_insert_with(|| share_of(&open));
        pile.open = open.iter().map(|file| file.key).collect();
        let (mut count, mut bytes) = if self.is_direct { (u64::MAX, u64::MAX) } else { *share };
        let (deal, before) = (&mut self.deal, self.failures.most_files());
        let most = if pile.is_whole || deal.is_mixed { usize::MAX } else { before };
        let mut has_begun = false;
        for file in open {
            if leased.contains(&file.key) {
                deal.has_more = true;
                match (pile.is_ordered, has_begun) {
                    (true, true) => return,
                    (true, false) => _ = pile.earlier.insert(file.key),
                    (false, _) => {}
                }
            } else if count == 0 || bytes == 0 || deal.files.len() >= most || (self.is_direct && !leased.is_empty()) {
                deal.has_more = true;
                return;
            } else {
                (count, bytes, has_begun) = (count - 1, bytes.saturating_sub(file.size), true);
                deal.files.push(file.clone());
            }
        }
    }

    /// Leaves each job only the files that this round takes. The destination has just been opened.
    pub(super) fn deal(&mut self, jobs: &mut [Job], abilities: &Abilities) -> Result<()> {
        self.is_direct |= !jobs.iter().all(can_wait) || abilities.keeps_ledger || !abilities.stages_unseen;
        self.deal.is_mixed = jobs.iter().any(|job| !job.chosen.options.new_files);
        let (mut piles, mut listed) = (IndexMap::<StreamName, Pile>::new(), Vec::new());
        for (index, job) in jobs.iter().enumerate() {
            for (_, input) in job.chosen.inputs.iter().filter(|(_, input)| input.is_own || job.chosen.options.new_files)
            {
                let files = files_of(input, job)?;
                if job.chosen.options.new_files {
                    let pile = piles.entry(input.stream.name.clone()).or_default();
                    pile.is_ordered |= job.chosen.mode() == Some(Mode::Merge);
                    pile.is_whole |= job.chosen.options.cursor.is_some();
                    pile.files
                        .extend(files.iter().filter(|file| self.is_pending(file)).map(|file| (file.key, file.clone())));
                    listed.push((index, files));
                } else {
                    self.deal.is_postponed |= !files.iter().all(|file| self.is_settled(file));
                    self.deal.through.extend(files.into_iter().map(|file| (file.stored, false)));
                }
            }
        }
        if self.deal.is_postponed {
            self.deal.leaves_some = true;
            return Err(Error::cancelled());
        }
        self.deal.others = self.sharing.as_ref().map_or(Ok(Vec::new()), Sharing::others)?;
        let leased = self.deal.others.iter().flat_map(|holding| &holding.keys).copied().collect();
        piles.iter_mut().for_each(|(name, pile)| self.deal_from(name, pile, &leased));
        self.found.get_or_insert_with(|| piles.values().flat_map(|pile| pile.files.keys()).copied().collect());
        let keys: Vec<u64> = self.deal.files.iter().map(|file| file.key).collect();
        let dealt: HashSet<&u64> = keys.iter().collect();
        for (index, files) in listed {
            let job = &mut jobs[index];
            let Some((_, input)) = job.chosen.inputs.first_mut() else { continue };
            let (salt, mut hidden, mut typed) = (salt(&input.stream.name), HashSet::new(), HashSet::new());
            let Some(pile) = piles.get(&input.stream.name) else { continue };
            for file in files {
                let is_left = self.is_pending(&file) && !dealt.contains(&file.key);
                hidden.extend((!file.is_taken && !dealt.contains(&file.key)).then_some(file.key ^ salt));
                if is_left && job.opened.existing.is_none() && pile.open.contains(&file.key) {
                    typed.insert(file.key ^ salt);
                    self.deal.typed.push(file.clone());
                }
                self.deal.leaves_some |= is_left;
                *self.deal.through.entry(file.stored).or_insert(true) &= !is_left;
            }
            if !pile.earlier.is_empty() {
                self.deal.follows.push((index, input.clone(), pile.earlier.clone()));
            }
            if !hidden.is_empty() {
                input.source = input.source.without(&input.stream, &hidden, &typed)?.into();
            }
            // Its commit must not be taken for that of all the files.
            if !hidden.is_empty() || self.sharing.is_some() {
                job.claim.attempt = id::random()?;
            }
        }
        self.deal.is_held = !self.is_direct;
        self.sharing.iter_mut().filter(|_| !self.is_direct).try_for_each(|sharing| sharing.lease(&keys))
    }
}
