//! Lets a transform find its instructions and values in the machine code.
//!
//! Only source locations and value labels survive lowering without changing the code, and both
//! belong to the compiler. A transform therefore borrows numbers that the function does not use,
//! and the host restores the compiler's own before it hands the function back.

use std::collections::BTreeMap;

use cranelift_codegen::CompiledCode;
use cranelift_codegen::ir::{
    Function, RelSourceLoc, SourceLoc, Value, ValueLabel, ValueLabelAssignments, ValueLabelStart,
};

type ValueLabels = BTreeMap<Value, ValueLabelAssignments>;

/// Cranelift follows an alias among value labels this many times.
const MAX_ALIAS_DEPTH: usize = 10;

/// The source locations and value labels that transforms have added to one function.
#[derive(Clone, Debug, Default)]
pub struct Tags {
    /// The bits of the first tag.
    first_tag: u32,
    /// The compiler's source location behind each tag.
    originals: Vec<SourceLoc>,
    label_count: u32,
    /// The compiler's own value labels, once a label has been added.
    original_labels: Option<Option<ValueLabels>>,
}

impl Tags {
    /// A source location that no other instruction of `func` has, and that stands for `original`.
    /// Tags are consecutive.
    pub fn create_tag(&mut self, func: &mut Function, original: SourceLoc) -> SourceLoc {
        if self.originals.is_empty() {
            self.first_tag = reserve_source_locations(func);
        }
        let tag = SourceLoc::new(self.first_tag + self.originals.len() as u32);
        self.originals.push(self.get_original(original));
        tag
    }

    /// The compiler's source location behind `srcloc`, which is `srcloc` unless that is a tag.
    pub fn get_original(&self, srcloc: SourceLoc) -> SourceLoc {
        let index = srcloc.bits().wrapping_sub(self.first_tag) as usize;
        self.originals.get(index).copied().unwrap_or(srcloc)
    }

    /// Adds a label to `value`, by which `value_labels_ranges` gives its locations. Labels count
    /// down from the largest, away from those of a compiler, which count up.
    pub fn label_value(&mut self, func: &mut Function, value: Value) -> ValueLabel {
        self.original_labels
            .get_or_insert_with(|| func.dfg.values_labels.clone());
        self.label_count += 1;
        let label = ValueLabel::from_u32(u32::MAX - self.label_count);
        let labels = func.dfg.values_labels.get_or_insert_default();
        let mut starts = collect_label_starts(labels, value);
        starts.push(ValueLabelStart {
            from: RelSourceLoc::default(),
            label,
        });
        labels.insert(value, ValueLabelAssignments::Starts(starts));
        label
    }

    /// Gives `func` the compiler's source locations and value labels again, and removes the added
    /// labels from `code`.
    pub(crate) fn restore_function(&mut self, func: &mut Function, code: &mut CompiledCode) {
        if !self.originals.is_empty() {
            let base = func.params.base_srcloc();
            for srcloc in func.stencil.srclocs.values_mut() {
                let original = self.get_original(srcloc.expand(base));
                *srcloc = RelSourceLoc::from_base_offset(base, original);
            }
        }
        if let Some(labels) = self.original_labels.take() {
            func.dfg.values_labels = labels;
            let first_label = u32::MAX - self.label_count;
            code.value_labels_ranges
                .retain(|label, _| label.as_u32() < first_label);
        }
    }

    /// The source ranges of `code` as `(start, end, srcloc)`, with the compiler's source locations.
    pub(crate) fn restore_ranges(&self, code: &CompiledCode) -> Vec<(u32, u32, SourceLoc)> {
        let ranges = code.buffer.get_srclocs_sorted().iter();
        let mut ranges: Vec<_> = ranges
            .map(|range| (range.start, range.end, self.get_original(range.loc)))
            .collect();
        if !self.originals.is_empty() {
            ranges.dedup_by(|next, last| {
                let is_continuation = (next.0, next.2) == (last.1, last.2);
                if is_continuation {
                    last.1 = next.1;
                }
                is_continuation
            });
        }
        ranges
    }
}

/// The start of the longest range of source locations that `func` does not use.
fn reserve_source_locations(func: &mut Function) -> u32 {
    if func
        .params
        .ensure_base_srcloc(SourceLoc::new(0))
        .is_default()
    {
        // A default base would turn every source location into the default.
        let old_params = std::mem::replace(&mut func.params, Function::new().params);
        func.params.ensure_base_srcloc(SourceLoc::new(0));
        for name in old_params.user_named_funcs().values() {
            func.params.ensure_user_func_name(name.clone());
        }
    }
    let base = func.params.base_srcloc();
    let relative = func.srclocs.values().filter(|srcloc| !srcloc.is_default());
    let used = relative.map(|srcloc| srcloc.expand(base).bits());
    let mut used: Vec<u32> = used.chain([0, base.bits()]).collect();
    let highest = used.iter().copied().max().unwrap_or(0);
    if highest < u32::MAX / 2 {
        return highest + 1;
    }
    used.push(u32::MAX);
    used.sort_unstable();
    let widest_gap = used.windows(2).max_by_key(|pair| pair[1] - pair[0]);
    widest_gap.expect("`used` has two elements")[0] + 1
}

/// The labels that `value` has, directly or as an alias.
fn collect_label_starts(labels: &ValueLabels, mut value: Value) -> Vec<ValueLabelStart> {
    for _ in 0..=MAX_ALIAS_DEPTH {
        match labels.get(&value) {
            Some(ValueLabelAssignments::Starts(starts)) => return starts.clone(),
            Some(ValueLabelAssignments::Alias { value: target, .. }) => value = *target,
            None => break,
        }
    }
    Vec::new()
}
