//! Turns a function's [`Trace`] into the table by which the runtime reads a stopped frame: for each
//! stretch of machine code, the point in the flow graph and where each held value is.

use cranelift_codegen::ir::Value;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CompiledCode, LabelValueLoc, ValueLocRange};
use rustc_hash::FxHashMap;
use toyprof_format::Point;
use toyprof_runtime::descriptor::{PendingValue, Site, Storage};

use super::edit::trace::{PendingCounter, State, Trace};
use super::plan::actions::Sum;

/// Offsets, points and counters count from the start of whatever the table is for.
#[derive(Default)]
pub struct SiteTable {
    pub sites: Vec<Site>,
    pub pending: Vec<PendingValue>,
}

impl SiteTable {
    /// Starts a stretch, unless its state is that of the last.
    pub fn push(
        &mut self,
        offset: u32,
        point: u32,
        pending: impl IntoIterator<Item = PendingValue>,
    ) {
        if let Some(empty) = self.sites.pop_if(|last| last.offset == offset) {
            self.pending.truncate(empty.first_pending as usize);
        }
        let first_pending = self.pending.len();
        self.pending.extend(pending);
        match self.sites.last() {
            Some(last)
                if last.point == point
                    && self.pending[last.first_pending as usize..first_pending]
                        == self.pending[first_pending..] =>
            {
                self.pending.truncate(first_pending)
            }
            _ => self.sites.push(Site {
                offset,
                point,
                first_pending: first_pending as u32,
            }),
        }
    }

    /// Each site, with what it holds.
    pub fn entries(&self) -> impl Iterator<Item = (Site, &[PendingValue])> {
        let ends = self
            .sites
            .iter()
            .skip(1)
            .map(|next| next.first_pending as usize)
            .chain([self.pending.len()]);
        self.sites
            .iter()
            .zip(ends)
            .map(|(&site, end)| (site, &self.pending[site.first_pending as usize..end]))
    }
}

pub fn build_site_table(isa: &dyn TargetIsa, code: &CompiledCode, trace: &Trace) -> SiteTable {
    let ranges = |label| {
        code.value_labels_ranges
            .get(label)
            .map_or_else(Vec::new, |ranges| make_disjoint(ranges))
    };
    let mut builder = Builder {
        isa,
        candidate_loops: trace
            .labels
            .iter()
            .map(|(&value, label)| (value, ranges(label)))
            .collect(),
        table: SiteTable::default(),
    };
    let entry = &trace.states[trace.entry];
    builder.add_address_range(0..1, entry, entry.point);
    let mut returns = code
        .buffer
        .call_sites()
        .map(|site| site.ret_addr)
        .peekable();
    let mut with_holdings = FxHashMap::default();
    // Code with no tag is moves and jumps, which the runtime steps over.
    for range in code.buffer.get_srclocs_sorted() {
        let Some((index, tag)) = trace.tag(range.loc) else {
            continue;
        };
        let state = &trace.states[tag.state];
        let last_return =
            std::iter::from_fn(|| returns.next_if(|&address| address <= range.end)).last();
        let earlier = (!state.holdings.is_empty())
            .then(|| with_holdings.insert(index, range.start..range.end))
            .flatten();
        let is_trap = || {
            code.buffer
                .traps()
                .binary_search_by_key(&range.start, |trap| trap.offset)
                .is_ok()
        };
        match (tag.in_call.zip(last_return), earlier) {
            (Some((in_call, address)), _) => {
                builder.add_address_range(range.start..address - 1, state, state.point);
                builder.add_address_range(
                    address - 1..range.end,
                    state,
                    state.point.and(Some(in_call)),
                );
            }
            // A stub out of line has the registers of the instruction that branched to it.
            (None, Some(instruction)) if is_trap() => {
                let pending = state.holdings.iter().map(|pending_counter| {
                    let [first, last] = [instruction.start, instruction.end - 1].map(|offset| {
                        builder
                            .locate_pending_value(state, pending_counter, offset)
                            .0
                    });
                    if first == last {
                        first
                    } else {
                        PendingValue {
                            storage: Storage::Unknown,
                            ..first
                        }
                    }
                });
                let pending: Vec<PendingValue> = pending.collect();
                builder
                    .table
                    .push(range.start, get_point_number(state.point), pending);
            }
            _ => builder.add_address_range(range.start..range.end, state, state.point),
        }
    }
    builder.table
}

/// A value can be in its stack slot and in a register at once. Either will do.
fn make_disjoint(ranges: &[ValueLocRange]) -> Vec<ValueLocRange> {
    let mut ranges = ranges.to_vec();
    ranges.sort_by_key(|range| range.start);
    let mut covered = 0;
    ranges.retain_mut(|range| {
        range.start = range.start.max(covered);
        covered = covered.max(range.end);
        range.start < range.end
    });
    ranges
}

fn get_point_number(point: Option<Point>) -> u32 {
    point.map_or(Site::NOWHERE, |point| point.0)
}

struct Builder<'a> {
    isa: &'a dyn TargetIsa,
    candidate_loops: FxHashMap<Value, Vec<ValueLocRange>>,
    table: SiteTable,
}

impl Builder<'_> {
    /// Adds sites for code in one state, with a new one wherever a held value moves.
    fn add_address_range(
        &mut self,
        range: std::ops::Range<u32>,
        state: &State,
        point: Option<Point>,
    ) {
        let mut offset = range.start;
        while offset < range.end {
            let pending: smallvec::SmallVec<[_; 4]> = state
                .holdings
                .iter()
                .map(|pending_counter| self.locate_pending_value(state, pending_counter, offset))
                .collect();
            self.table.push(
                offset,
                get_point_number(point),
                pending.iter().map(|&(pending, _)| pending),
            );
            offset = pending
                .iter()
                .map(|&(_, until)| until)
                .min()
                .unwrap_or(range.end);
        }
    }

    /// Where a holding is at `offset`, and the offset at which that may change.
    fn locate_pending_value(
        &self,
        state: &State,
        pending_counter: &PendingCounter,
        offset: u32,
    ) -> (PendingValue, u32) {
        let storage = if pending_counter.location_expressions.is_empty() {
            Storage::Counter
        } else {
            Storage::Unknown
        };
        let mut pending = PendingValue {
            bias: 0,
            counter: pending_counter.counter,
            at: 0,
            storage,
            purpose: pending_counter.purpose,
        };
        let mut until = u32::MAX;
        for location_expression in pending_counter
            .location_expressions
            .iter()
            .filter(|it| !state.is_cold || it.base.is_none())
        {
            let (place, changes) = self.resolve_location(location_expression, offset);
            until = until.min(changes);
            if let Some((storage, at)) = place {
                pending = PendingValue {
                    bias: location_expression.offset,
                    at,
                    storage,
                    ..pending
                };
                break;
            }
        }
        (pending, until)
    }

    fn resolve_location(
        &self,
        location_expression: &Sum,
        offset: u32,
    ) -> (Option<(Storage, i32)>, u32) {
        let Some(value) = location_expression.base else {
            return (Some((Storage::Constant, 0)), u32::MAX);
        };
        let ranges = &self.candidate_loops[&value];
        let Some(range) = ranges.get(ranges.partition_point(|range| range.end <= offset)) else {
            return (None, u32::MAX);
        };
        if offset < range.start {
            return (None, range.start);
        }
        let place = match range.loc {
            LabelValueLoc::Reg(register) => self
                .isa
                .map_regalloc_reg_to_dwarf(register)
                .ok()
                .map(|number| (Storage::Register, number.into())),
            LabelValueLoc::CFAOffset(offset) => offset
                .try_into()
                .ok()
                .map(|offset| (Storage::Stack, offset)),
        };
        (place, range.end)
    }
}
