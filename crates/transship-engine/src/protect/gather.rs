//! Joins small batches, since each one with new values costs a durable write of their tokens.

use arrow_select::concat::concat_batches;
use transship_core::{BadRow, Chunk, Emit, Kind, Reading, Result, Split};

const ENOUGH_ROWS: usize = 1 << 15;
const ENOUGH_BYTES: usize = 4 << 20;

fn pass_on(waiting: &mut Vec<Chunk>, emit: Emit) -> Result<()> {
    let (chunks, mut bad, mut before) = (std::mem::take(waiting), Vec::new(), 0);
    let Some(last) = chunks.last() else { return Ok(()) };
    let (rows, reached) =
        (concat_batches(last.rows.schema_ref(), chunks.iter().map(|chunk| &chunk.rows))?, last.reached);
    for chunk in chunks {
        bad.extend(chunk.bad.into_iter().map(|own| BadRow { row: before + own.row, ..own }));
        before += chunk.rows.num_rows();
    }
    emit(Chunk { rows, reached, bad })
}

pub fn read_gathered(reading: &dyn Reading, split: &Split, emit: Emit) -> Result<()> {
    let (mut waiting, mut rows, mut bytes) = (Vec::new(), 0, 0);
    let outcome = reading.read(split, &mut |chunk| {
        (rows, bytes) = (rows + chunk.rows.num_rows(), bytes + chunk.rows.get_array_memory_size());
        waiting.push(chunk);
        if rows < ENOUGH_ROWS && bytes < ENOUGH_BYTES {
            return Ok(());
        }
        (rows, bytes) = (0, 0);
        pass_on(&mut waiting, emit)
    });
    match outcome {
        Err(error) if error.kind() == Kind::Surprise => Err(error),
        // The rows before a fault may have an earlier one.
        outcome => pass_on(&mut waiting, emit).and(outcome),
    }
}
