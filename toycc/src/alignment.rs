//! Starts each function where its inner loops straddle the fewest cache lines. A short loop that
//! crosses from one line to the next can take half as long again.
//!
//! Cranelift cannot pad before a loop, so the whole function is moved. Its place is fixed against a
//! line either way, and so its speed does not depend on the functions before it.

use cranelift_codegen::CompiledCode;
use toycc_hooks::{Needs, Patch, Plugin, Result};

const LINE_BYTES: u32 = 64;
/// One more line hardly slows a longer loop.
const MAX_LOOP_BYTES: u32 = 2 * LINE_BYTES;
/// A loop is taken to run this many times as often as the one around it.
const TRIPS: f64 = 8.0;
const MAX_LOOP_DEPTH: usize = 8;

pub struct LoopAlignment;

impl Plugin for LoopAlignment {
    type State = ();

    fn name(&self) -> &'static str {
        "alignment"
    }

    fn needs(&self) -> Needs {
        Needs::PATCH
    }

    fn patch(&self, _: &mut (), patch: &mut Patch) -> Result<()> {
        let needed = patch.code.buffer.alignment;
        *patch.skew = best_skew(&find_loops(patch.code), needed);
        patch.code.buffer.alignment = needed.max(LINE_BYTES);
        Ok(())
    }
}

/// The bytes from each target of a backward jump to the end of the last block that jumps there.
fn find_loops(code: &CompiledCode) -> Vec<(u32, u32)> {
    let starts = &code.bb_starts;
    let body_end = code
        .buffer
        .get_srclocs_sorted()
        .last()
        .map_or(0, |range| range.end);
    let end = |block: u32| {
        *starts
            .get(starts.partition_point(|&start| start <= block))
            .unwrap_or(&body_end)
    };
    let backward = code.bb_edges.iter().filter(|(from, to)| to <= from);
    let mut loops: Vec<_> = backward
        .map(|&(from, to)| (to, end(from)))
        .filter(|(start, end)| start < end)
        .collect();
    loops.sort_unstable_by_key(|&(start, end)| (start, !end));
    loops.dedup_by_key(|&mut (start, _)| start);
    loops
}

/// `loops` are in order of their starts. The result is a multiple of `step`.
fn best_skew(loops: &[(u32, u32)], step: u32) -> u32 {
    let (mut costs, mut around) = ([0.0; LINE_BYTES as usize], Vec::new());
    for &(start, end) in loops {
        while around.pop_if(|&mut outer_end| outer_end < end).is_some() {}
        around.push(end);
        let bytes = end - start;
        if bytes <= MAX_LOOP_BYTES {
            let lines = bytes.div_ceil(LINE_BYTES);
            let cost =
                TRIPS.powi(around.len().min(MAX_LOOP_DEPTH) as i32) / f64::from(lines * lines);
            for too_late in lines * LINE_BYTES - bytes + 1..LINE_BYTES {
                costs[(too_late.wrapping_sub(start) % LINE_BYTES) as usize] += cost;
            }
        }
    }
    let skews = (0..LINE_BYTES).step_by(step as usize);
    skews
        .min_by(|&one, &other| f64::total_cmp(&costs[one as usize], &costs[other as usize]))
        .unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deeper_of_two_loops_gets_its_way() {
        assert_eq!(best_skew(&[(10, 40)], 1), 0);
        assert_eq!(best_skew(&[(50, 80)], 1), 14);
        assert_eq!(best_skew(&[(50, 80)], 16), 16);
        // Each fills a line, and no start suits both.
        assert_eq!(best_skew(&[(0, 64), (100, 900), (110, 174)], 1), 18);
    }
}
