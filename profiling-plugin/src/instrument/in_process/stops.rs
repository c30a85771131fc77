//! Maps a frame that a host reports as abandoned to its point in the flow graph.
//!
//! The host knows only the source location of the frame's instruction, and why it stopped. One
//! source location can cover several nodes: Wasm's `call_indirect` checks a bound, may call a
//! routine that initialises the table, checks a signature, and then calls. So the table has an
//! entry for each trap and each call of the machine code, keyed by source location and kind.

use cranelift_codegen::{CompiledCode, MachTrap};
use toycc_hooks::source::Origins;
use toycc_hooks::{AbandonedFrame, StopCause};
use toyprof_format::{FunctionPlan, Point};

use crate::instrument::edit::trace::{Tag, Trace};

/// Where a frame stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stop {
    pub point: Point,
    pub source_node: u32,
    /// How many statements of `source_node` had begun.
    pub begun_statement_count: u32,
    /// Whether the frame had counted its activation.
    pub has_entered: bool,
}

impl Stop {
    /// Only the function's first statement, which is its definition, has begun.
    pub const IN_PROLOGUE: Self = Self {
        point: Point(0),
        source_node: 0,
        begun_statement_count: 1,
        has_entered: false,
    };
}

/// What an instruction at which a frame can stop does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum StopKind {
    SourceCall,
    /// A call that the source does not have, to a routine of the host's.
    SyntheticCall,
    /// The raw trap code.
    Trap(u8),
    /// An update of a counter, which is keyed by the counter and not by a source location.
    Update,
}

/// The stops of one function, sorted by their keys.
#[derive(Default)]
pub struct StopTable(Vec<((u32, StopKind), Stop)>);

impl StopTable {
    pub fn new(
        code: &CompiledCode,
        added_traps: &[MachTrap],
        trace: &Trace,
        origins: &Origins,
        plan: &FunctionPlan,
    ) -> Self {
        let ranges = code.buffer.get_srclocs_sorted();
        let find_tag = |offset: u32| {
            let range = ranges.get(ranges.partition_point(|range| range.end <= offset))?;
            let (_, tag) = trace.tag(range.loc).filter(|_| range.start <= offset)?;
            Some((origins.tags.get_original(range.loc).bits(), tag))
        };
        let describe_stop = |tag: Tag, point: Point| {
            let source_node = plan.nodes[point.node()].origin.node;
            // An update outside a node's body is on an edge, and follows all of the node.
            let is_on_edge = tag.progress.counter.is_some() && point != Point::start(point.node());
            let begun_statement_count = match is_on_edge {
                true => trace.begun_statement_counts[point.node()],
                false => tag.progress.begun_statement_count,
            };
            Stop {
                point,
                source_node,
                begun_statement_count: begun_statement_count.max(u32::from(source_node == 0)),
                has_entered: true,
            }
        };
        let traps = code
            .buffer
            .traps()
            .iter()
            .chain(added_traps)
            .filter_map(|trap| {
                let (srcloc, tag) = find_tag(trap.offset)?;
                let key = match tag.progress.counter {
                    Some(counter) => (counter, StopKind::Update),
                    None => (srcloc, StopKind::Trap(trap.code.as_raw().get())),
                };
                Some((key, describe_stop(tag, trace.states[tag.state].point?)))
            });
        let calls = code.buffer.call_sites().filter_map(|site| {
            let (srcloc, tag) = find_tag(site.ret_addr - 1)?;
            let point = tag.in_call?;
            let mut successors = plan.nodes[point.node()].successors.iter();
            let kind = match successors.all(|&next| plan.nodes[next as usize].begins) {
                true => StopKind::SourceCall,
                false => StopKind::SyntheticCall,
            };
            Some(((srcloc, kind), describe_stop(tag, point)))
        });
        let mut entries: Vec<_> = traps.chain(calls).collect();
        entries.sort_by_key(|&(key, _)| key);
        entries.dedup();
        entries.shrink_to_fit();
        Self(entries)
    }

    /// The stop of `frame`; `None` if there is none, or more than one.
    pub fn find_instruction(&self, frame: &AbandonedFrame) -> Option<Stop> {
        use StopKind::{SourceCall, SyntheticCall, Trap};
        let kinds: &[StopKind] = match frame.cause {
            StopCause::Trap(code) => &[Trap(code.as_raw().get()), SourceCall, SyntheticCall],
            StopCause::Preemption => &[SyntheticCall, SourceCall],
            StopCause::Call | StopCause::WriteFault(_) => &[SourceCall, SyntheticCall],
        };
        let mut candidates = kinds
            .iter()
            .map(|&kind| self.find_entries((frame.srcloc.bits(), kind)));
        match candidates.find(|entries| !entries.is_empty())? {
            [(_, stop)] => Some(*stop),
            _ => None,
        }
    }

    /// The stop of a frame that is about to add to `counter`.
    pub fn find_update(&self, counter: u32) -> Option<Stop> {
        match self.find_entries((counter, StopKind::Update)) {
            [(_, stop)] => Some(*stop),
            _ => None,
        }
    }

    fn find_entries(&self, key: (u32, StopKind)) -> &[((u32, StopKind), Stop)] {
        let start = self.0.partition_point(|entry| entry.0 < key);
        let end = self.0.partition_point(|entry| entry.0 <= key);
        &self.0[start..end]
    }
}
