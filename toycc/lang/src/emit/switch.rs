//! Emits a `switch` as a binary search whose leaves are jump tables or a few comparisons.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, InstBuilder, JumpTableData, Value, types};
use rustc_hash::FxHashMap;
use toycc_hooks::{Remark, RemarkKind};

use super::function::Emitter;
use crate::flow::body::Switch;
use crate::plan::copies::RunId;

/// Up to this many ranges are compared one after another.
const MAX_COMPARED: usize = 4;
/// A table may have this many entries for each range.
const MAX_SPARSE: i128 = 10;

/// A range is tested ahead of the rest if it takes this share of the runs that get so far.
const LEAST_HOT_SHARE: f64 = 0.15;
const MAX_HOT_RANGES: usize = 3;

/// Consecutive values that go to one block.
#[derive(Clone, Copy)]
struct Range {
    low: i128,
    high: i128,
    target: Block,
    /// The index of the target among the successors.
    successor: usize,
}

#[derive(Clone, Copy)]
struct Search {
    value: Value,
    less: IntCC,
    default: Block,
    cold: bool,
}

impl Emitter<'_> {
    pub fn emit_switch(&mut self, switch: &Switch, id: RunId) {
        let run = &self.graph.runs[id];
        let mut ranges = Vec::<Range>::new();
        for &(value, index) in switch.cases.iter().filter(|case| case.1 != switch.default) {
            let (value, target) = (
                switch.scalar.get_exact_value(value),
                self.get_block(run.successors[index]),
            );
            match ranges.last_mut() {
                Some(last) if last.high + 1 == value && last.target == target => last.high = value,
                _ => ranges.push(Range {
                    low: value,
                    high: value,
                    target,
                    successor: index,
                }),
            }
        }
        let search = Search {
            value: self.get_value(switch.value),
            less: if switch.scalar.is_signed() {
                IntCC::SignedLessThan
            } else {
                IntCC::UnsignedLessThan
            },
            default: self.get_block(run.successors[switch.default]),
            cold: run.cold,
        };
        let hot = self.test_hot_first(search, &mut ranges, id);
        let tables_before = self.builder.func.dfg.jump_tables.len();
        self.emit_search(search, &ranges);
        if self.lowering.plan.options.remarks {
            let tables = self.builder.func.dfg.jump_tables.len() - tables_before;
            self.explain_switch(id, switch.cases.len(), tables, &hot);
        }
    }

    /// Takes out the ranges that the profile shows to be worth a test of their own.
    fn test_hot_first(
        &mut self,
        search: Search,
        ranges: &mut Vec<Range>,
        id: RunId,
    ) -> Vec<(Range, f64)> {
        let graph = self.graph;
        let mut hot = Vec::new();
        if !graph.is_hot(id) {
            return hot;
        }
        // A successor's count cannot be split among its ranges, so each gets an equal part.
        let mut parts = vec![0.0; graph.runs[id].successors.len()];
        ranges
            .iter()
            .for_each(|range| parts[range.successor] += 1.0);
        let share = |range: &Range| {
            graph.get_probability(id, range.successor).unwrap_or(0.0) / parts[range.successor]
        };
        let mut rest = 1.0;
        while hot.len() < MAX_HOT_RANGES
            && let Some(index) =
                (0..ranges.len()).max_by(|&a, &b| share(&ranges[a]).total_cmp(&share(&ranges[b])))
            && share(&ranges[index]) > 0.0
            && (ranges.len() <= MAX_COMPARED || share(&ranges[index]) >= LEAST_HOT_SHARE * rest)
        {
            let range = ranges.remove(index);
            self.divert_range(search, range);
            rest -= share(&range);
            hot.push((range, share(&range)));
        }
        hot
    }

    fn explain_switch(&mut self, id: RunId, cases: usize, tables: usize, hot: &[(Range, f64)]) {
        let start = |name| Remark::new(RemarkKind::Passed, "switch-lowering", name);
        let hot = hot
            .iter()
            .filter(|(_, share)| *share >= LEAST_HOT_SHARE)
            .map(|(range, share)| {
                start("HotCase")
                    .text("case ")
                    .value("Case", range.low)
                    .text(" is tested early: it takes ")
                    .value("Percent", (100.0 * share).round())
                    .text("% of the runs")
            });
        let whole = start(if tables == 0 {
            "Comparisons"
        } else {
            "JumpTable"
        });
        let whole = whole
            .text("switch of ")
            .value("NumCases", cases)
            .text(" cases lowered to ");
        let whole = match tables {
            0 => whole.text("comparisons, since the cases are few or far apart"),
            1 => whole.text("a jump table"),
            _ => whole
                .text("a search among ")
                .value("NumTables", tables)
                .text(" jump tables"),
        };
        let position = self.graph.last_node(id).position;
        self.remarks.extend(
            hot.chain([whole])
                .map(|remark| self.graph.place_remark(remark, self.at, position)),
        );
    }

    fn emit_search(&mut self, search: Search, ranges: &[Range]) {
        if ranges.len() <= MAX_COMPARED {
            return self.compare_each(search, ranges);
        }
        let (low, high) = (ranges[0].low, ranges[ranges.len() - 1].high);
        if high - low < MAX_SPARSE * ranges.len() as i128 {
            return self.emit_table(search, ranges, low, high);
        }
        let (below, rest) = ranges.split_at(ranges.len() / 2);
        let is_below = self.emit_compare(search.less, search.value, rest[0].low);
        let (lower, upper) = (self.create_continuation(), self.create_continuation());
        self.builder.ins().brif(is_below, lower, &[], upper, &[]);
        for (block, half) in [(upper, rest), (lower, below)] {
            self.resume_search(search, block);
            self.emit_search(search, half);
        }
    }

    fn compare_each(&mut self, search: Search, ranges: &[Range]) {
        let Some((last, others)) = ranges.split_last() else {
            self.builder.ins().jump(search.default, &[]);
            return;
        };
        for &range in others {
            self.divert_range(search, range);
        }
        let inside = self.is_inside(search.value, *last);
        self.builder
            .ins()
            .brif(inside, last.target, &[], search.default, &[]);
    }

    /// Sends one range to its target, and carries on with the other values.
    fn divert_range(&mut self, search: Search, range: Range) {
        let (inside, next) = (
            self.is_inside(search.value, range),
            self.create_continuation(),
        );
        self.builder
            .ins()
            .brif(inside, range.target, &[], next, &[]);
        self.resume_search(search, next);
    }

    fn emit_table(&mut self, search: Search, ranges: &[Range], low: i128, high: i128) {
        let mut index = self.emit_subtract(search.value, low);
        if self.type_of(index) != types::I32 {
            let (outside, next) = (
                self.emit_compare(IntCC::UnsignedGreaterThan, index, high - low),
                self.create_continuation(),
            );
            self.builder
                .ins()
                .brif(outside, search.default, &[], next, &[]);
            self.resume_search(search, next);
            index = self.truncate_value(index, types::I32);
        }
        // Each target is reached by way of a block of its own. Block arguments then go on that
        // block's jump, where the SSA builder would search the whole table to add each one.
        let mut ways = Vec::new();
        let mut known = FxHashMap::default();
        let mut get_edge_to = |this: &mut Self, target: Block| {
            let way = *known.entry(target).or_insert_with(|| {
                ways.push((this.create_continuation(), target));
                ways[ways.len() - 1].0
            });
            this.builder.func.dfg.block_call(way, &[])
        };
        let default = get_edge_to(self, search.default);
        let mut entries = Vec::new();
        for range in ranges {
            while entries.len() as i128 <= range.high - low {
                let in_range = entries.len() as i128 >= range.low - low;
                entries.push(get_edge_to(
                    self,
                    if in_range {
                        range.target
                    } else {
                        search.default
                    },
                ));
            }
        }
        let table = self
            .builder
            .create_jump_table(JumpTableData::new(default, &entries));
        self.builder.ins().br_table(index, table);
        for (way, target) in ways {
            self.resume_search(search, way);
            self.builder.ins().jump(target, &[]);
        }
    }

    fn resume_search(&mut self, search: Search, block: Block) {
        self.builder.switch_to_block(block);
        self.builder.seal_block(block);
        if search.cold {
            self.builder.set_cold_block(block);
        }
    }

    fn is_inside(&mut self, value: Value, Range { low, high, .. }: Range) -> Value {
        if low == high {
            return self.emit_compare(IntCC::Equal, value, low);
        }
        let distance = self.emit_subtract(value, low);
        self.emit_compare(IntCC::UnsignedLessThanOrEqual, distance, high - low)
    }

    fn emit_compare(&mut self, code: IntCC, value: Value, constant: i128) -> Value {
        let constant = self.emit_integer(self.type_of(value), constant as i64);
        self.builder.ins().icmp(code, value, constant)
    }

    fn emit_subtract(&mut self, value: Value, constant: i128) -> Value {
        let constant = self.emit_integer(self.type_of(value), constant as i64);
        self.builder.ins().isub(value, constant)
    }
}
