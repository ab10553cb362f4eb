//! Seeded random graphs, with self-references and cycles, beside a plain reckoning of their samples.

use std::collections::BTreeSet;

use super::{ids, sampling, scores};
use crate::support::{Sandbox, check_each};

const TABLES: usize = 3;
const ROWS: usize = 14;
const TOP: usize = 3;

/// A table and an id.
type Row = (usize, usize);

/// `edges` lead from one row to the next.
fn closure(mut rows: BTreeSet<Row>, edges: &[(Row, Row)]) -> BTreeSet<Row> {
    while let Some((_, next)) = edges.iter().find(|(from, to)| rows.contains(from) && !rows.contains(to)) {
        rows.insert(*next);
    }
    rows
}

#[test]
fn random_graphs() {
    check_each((1..=40u64).map(|seed| (seed, seed)), |_, mut state| {
        let mut below = |bound: usize| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 33) as usize % bound
        };
        let (sandbox, mut upwards, mut streams) = (Sandbox::new(), Vec::new(), Vec::new());
        for table in 0..TABLES {
            let parents: Vec<usize> = (0..=below(2)).map(|_| below(TABLES)).collect();
            let mut text = (0..parents.len()).fold("id".to_owned(), |text, at| format!("{text},r{at}"));
            for id in (0..ROWS).rev() {
                text += &format!("\n{id}");
                for parent in &parents {
                    let named = Some(below(ROWS * 3 / 2)).filter(|named| *named < ROWS);
                    upwards.extend(named.map(|named| ((table, id), (*parent, named))));
                    text += &named.map_or(",".to_owned(), |named| format!(",{named}"));
                }
            }
            sandbox.write(&format!("in/t{table}.csv"), text);
            let refs: Vec<String> =
                parents.iter().enumerate().map(|(at, parent)| format!("r{at}: t{parent}")).collect();
            streams.push(format!("t{table}: {{refs: {{{}}}}}", refs.join(", ")));
        }
        sampling(&sandbox, &streams.join(", "), &format!("root: t0, top: {TOP}"));

        let downwards: Vec<(Row, Row)> = upwards.iter().map(|(child, parent)| (*parent, *child)).collect();
        let mut ranked: Vec<_> = (0..ROWS).map(|id| (id, closure([(0, id)].into(), &downwards).len() - 1)).collect();
        ranked.sort_by_key(|(_, score)| std::cmp::Reverse(*score));
        let shown: Vec<String> = ranked[..TOP].iter().map(|(id, score)| format!("{id}={score}")).collect();
        assert_eq!(scores(&sandbox), shown.join(" "));

        let rows = closure(closure(ranked[..TOP].iter().map(|(id, _)| (0, *id)).collect(), &downwards), &upwards);
        let of = |table| rows.iter().filter(|row| row.0 == table).map(|row| row.1.to_string()).collect::<Vec<_>>();
        assert_eq!(
            ids(&sandbox, "t0 t1 t2"),
            (0..TABLES).map(|table| of(table).join(" ")).collect::<Vec<_>>().join("; ")
        );
    });
}
