//! Gives each spill and reload a loop and a likely cause, and makes one remark of those that have
//! the same subject, loop and cause.
//!
//! The cause is a call in the loop during which the subject is on the stack. Failing that it is
//! register pressure, if there is any; and failing that a call elsewhere, after which the allocator
//! left the subject on the stack.

use std::ops::Range;

use cranelift_codegen::ir::{Inst, Value};
use cranelift_codegen::loop_analysis::Loop;
use cranelift_entity::SecondaryMap;
use indexmap::IndexMap;
use regalloc2::{Allocation, ProgPoint};
use rustc_hash::{FxBuildHasher, FxHashMap};
use toycc_hooks::source::Location;
use toycc_hooks::{Emitted, Remark, RemarkKind, Weight};

use super::names::{Names, Subject};
use super::value_locations::{self, Access, LoweredCall};
use super::{Function, PASS};
use crate::allocation::pressure::{ByClass, max_by_class};
use crate::allocation::{EditKind, Origin, lowered_blocks};

/// Lowering needs registers of its own, so they run out this much sooner than the IR shows.
const SLACK: u32 = 2;

#[derive(PartialEq, Eq, Hash)]
struct Key {
    subject: Subject,
    within: Option<Loop>,
    /// Copies of a call have one location.
    call: Option<Option<Location>>,
}

struct Group {
    spills: bool,
    reloads: bool,
    total: Weight,
    /// The access that runs most, and how often.
    heaviest: (f64, Inst),
    cause: Cause,
}

#[derive(Clone, Copy)]
enum Cause {
    Call { inst: Inst, is_in_loop: bool },
    Pressure { live: u32, is_float: bool },
}

pub fn explain_spills(function: &Function, emitted: Emitted) -> Option<Vec<Remark>> {
    let blocks = lowered_blocks(function.view, emitted)?;
    let (accesses, calls) = value_locations::collect_accesses(function.view, emitted, &blocks);
    let names = Names::new(function);
    let judge = Judge::new(function, &names, emitted, calls);
    let mut groups = IndexMap::<Key, Group, FxBuildHasher>::default();
    for access in &accesses {
        let block = &blocks[access.block];
        let (weight, within) = (
            block.get_weight(&function.weights),
            judge.loop_of(block.origin),
        );
        let subject = access
            .value
            .map_or(Subject::Unknown, |it| names.get_subject(it));
        let cause = judge.find_cause(access, subject, within);
        let call = match cause {
            Cause::Call { inst, .. } => Some(function.get_location(inst)),
            Cause::Pressure { .. } => None,
        };
        let group = groups
            .entry(Key {
                subject,
                within,
                call,
            })
            .or_insert(Group {
                spills: false,
                reloads: false,
                total: Weight::exact(0.0),
                heaviest: (weight.count, access.near),
                cause,
            });
        let is_reload = access.kind == EditKind::Reload;
        // A reload stands where the subject is used, and a spill just anywhere.
        if (weight.count, is_reload && !group.reloads) > (group.heaviest.0, false) {
            group.heaviest = (weight.count, access.near);
        }
        group.spills |= !is_reload;
        group.reloads |= is_reload;
        group.total = group.total + weight;
    }
    let remarks = groups
        .iter()
        .map(|(key, group)| describe_cause(function, &names, key, group));
    Some(remarks.collect())
}

fn describe_cause(function: &Function, names: &Names, key: &Key, group: &Group) -> Remark {
    let (name, inst) = match group.cause {
        Cause::Call {
            inst,
            is_in_loop: true,
        } => ("SpillAcrossCall", inst),
        Cause::Call { .. } => ("SpillAcrossCall", group.heaviest.1),
        Cause::Pressure { .. } => ("SpillUnderPressure", group.heaviest.1),
    };
    let the_loop = key.within.and_then(|it| loop_location(function, it));
    let remark =
        Remark::new(RemarkKind::Missed, PASS, name).at(function.get_location(inst).or(the_loop));
    let (verb, preposition) = match (group.spills, group.reloads) {
        (true, true) => (" is spilled and reloaded", " around "),
        (true, false) => (" is spilled", " before "),
        (false, _) => (" is reloaded", " after "),
    };
    let remark = names.describe_subject(remark, key.subject).text(verb);
    let name_loop = |remark: Remark| match the_loop {
        Some(Location { place, .. }) => {
            remark
                .text(" in the loop at line ")
                .link("Line", place.line, Some(place))
        }
        None => remark,
    };
    let remark = match group.cause {
        Cause::Call {
            inst,
            is_in_loop: true,
        } => name_loop(function.name_call(remark.text(preposition), inst)),
        Cause::Call { inst, .. } => {
            let remark =
                function.name_call(name_loop(remark).text(" because it lives across "), inst);
            match function.get_location(inst) {
                Some(Location { place, .. }) => {
                    remark
                        .text(" at line ")
                        .link("Line", place.line, Some(place))
                }
                None => remark,
            }
        }
        Cause::Pressure { live, is_float } => {
            let (class, remark) = (usize::from(is_float), name_loop(remark));
            let registers = function.pressure.registers[class];
            if live + SLACK >= registers {
                remark
                    .text(" under register pressure (")
                    .value("NumLive", live)
                    .text(if is_float { " floats" } else { " integers" })
                    .text(" are live, for ")
                    .value("NumRegisters", registers)
                    .text(" registers)")
            } else if function.pressure.most[class] + SLACK >= registers {
                remark.text(" under register pressure elsewhere in the function")
            } else {
                remark.text(" with no evident cause")
            }
        }
    };
    function.append_totals(remark, group.total)
}

/// A rotated loop has its condition at the bottom, and any other at the top.
fn loop_location(function: &Function, within: Loop) -> Option<Location> {
    let (loops, layout) = (function.weights.loops(), &function.view.func.layout);
    let header = loops.loop_header(within);
    let entries = function.view.cfg?.pred_iter(header);
    let latches = entries.filter(|from| loops.is_in_loop(from.block, within));
    let branches = latches
        .map(|from| from.inst)
        .chain(layout.last_inst(header));
    let locations = branches.filter_map(|inst| function.get_location(inst));
    locations.min_by_key(|location| (location.instance, location.place))
}

/// Values that the allocator has merged, such as a variable and its initial value, share a slot.
#[derive(PartialEq, Eq, Hash)]
enum Holder {
    Subject(Subject),
    Slot(Allocation),
}

struct Judge<'a> {
    function: &'a Function<'a>,
    calls: Vec<LoweredCall>,
    /// The ranges of `calls` during which each holder has a value on the stack, sorted and disjoint.
    crossed: FxHashMap<Holder, Vec<Range<usize>>>,
    loop_pressure: SecondaryMap<Loop, ByClass>,
}

impl<'a> Judge<'a> {
    fn new(
        function: &'a Function,
        names: &Names,
        emitted: Emitted,
        calls: Vec<LoweredCall>,
    ) -> Self {
        let mut crossed = FxHashMap::<_, Vec<Range<usize>>>::default();
        for &(label, from, to, home) in &emitted.regalloc.debug_locations {
            if home.is_stack() {
                let index = |point| calls.partition_point(|it| ProgPoint::after(it.at) < point);
                let range = index(from)..index(to);
                if !range.is_empty() {
                    let subject = names.get_subject(Value::from_u32(label));
                    for holder in [Holder::Subject(subject), Holder::Slot(home)] {
                        crossed.entry(holder).or_default().push(range.clone());
                    }
                }
            }
        }
        for ranges in crossed.values_mut() {
            ranges.sort_unstable_by_key(|range| range.start);
            ranges.dedup_by(|next, kept| {
                let touches = next.start <= kept.end;
                if touches {
                    kept.end = kept.end.max(next.end);
                }
                touches
            });
        }
        let loops = function.weights.loops();
        let mut loop_pressure = SecondaryMap::<Loop, ByClass>::new();
        for (block, live) in function.pressure.blocks.iter() {
            for around in
                std::iter::successors(loops.innermost_loop(block), |&it| loops.loop_parent(it))
            {
                loop_pressure[around] = max_by_class(loop_pressure[around], *live);
            }
        }
        Self {
            function,
            calls,
            crossed,
            loop_pressure,
        }
    }

    fn loop_of(&self, origin: Origin) -> Option<Loop> {
        let loops = self.function.weights.loops();
        let (from, to) = match origin {
            Origin::Block(block) => (block, block),
            Origin::Edge { from, to, .. } => (from, to),
        };
        std::iter::successors(loops.innermost_loop(from), |&it| loops.loop_parent(it))
            .find(|&around| loops.is_in_loop(to, around))
    }

    fn find_cause(&self, access: &Access, subject: Subject, within: Option<Loop>) -> Cause {
        let (pressure, loops) = (self.function.pressure, self.function.weights.loops());
        let calls = self.neighbouring_calls(access, &Holder::Subject(subject));
        let is_in_loop =
            |call: &&LoweredCall| within.is_none_or(|it| loops.is_in_loop(call.block, it));
        if let Some(call) = calls.into_iter().flatten().find(is_in_loop) {
            return Cause::Call {
                inst: call.inst,
                is_in_loop: true,
            };
        }
        let class = usize::from(access.is_float);
        let live = match within {
            Some(within) => self.loop_pressure[within][class],
            // The allocator may have made room for a loop that is yet to come.
            None => pressure.most[class],
        };
        let of_slot = self.neighbouring_calls(access, &Holder::Slot(access.slot));
        match calls.into_iter().chain(of_slot).flatten().next() {
            Some(call) if live + SLACK < pressure.registers[class] => Cause::Call {
                inst: call.inst,
                is_in_loop: is_in_loop(&call),
            },
            _ => Cause::Pressure {
                live,
                is_float: access.is_float,
            },
        }
    }

    /// The nearest call on each side during which the holder is on the stack, the likelier first.
    fn neighbouring_calls(&self, access: &Access, holder: &Holder) -> [Option<&LoweredCall>; 2] {
        let ranges = self.crossed.get(holder).map_or(&[][..], Vec::as_slice);
        let here = self.calls.partition_point(|call| call.at < access.before);
        let begun = &ranges[..ranges.partition_point(|range| range.start < here)];
        let unfinished = &ranges[ranges.partition_point(|range| range.end <= here)..];
        let previous = begun.last().map(|it| &self.calls[it.end.min(here) - 1]);
        let next = unfinished.first().map(|it| &self.calls[it.start.max(here)]);
        match access.kind {
            EditKind::Spill => [next, previous],
            _ => [previous, next],
        }
    }
}
