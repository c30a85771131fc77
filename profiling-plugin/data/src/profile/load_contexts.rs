//! From the physical frames that a program recorded to [`Context`]s of its source: each frame is
//! solved, and the calls inlined into it are expanded.

use toyprof_format::MAX_CONTEXT_DEPTH;
use toyprof_format::solve::solve_context;
use toyprof_format::{ContextCounts, FunctionPlan, ModulePlan, NodeCopy, Reached};

use super::{CallSite, Caller, Context, FormatError, Function, Inexact};

const MISMATCH: FormatError = FormatError::Corrupt("its contexts do not fit its plans");

/// Contexts whose functions are numbered through all the modules' sources, one after another.
#[derive(Default)]
pub(super) struct Expanded {
    pub contexts: Vec<Context>,
    /// The functions that had an impossible count in some context.
    unsound: Vec<u32>,
}

impl Expanded {
    /// Makes the contexts refer to `functions`, given the index there of each source.
    pub fn renumber_functions(&mut self, indices: &[u32], functions: &mut [Function]) {
        for context in &mut self.contexts {
            context.function = indices[context.function as usize];
        }
        for &source in &self.unsound {
            functions[indices[source as usize] as usize]
                .inexact
                .get_or_insert(Inexact::LostFrame);
        }
    }
}

/// What all contexts of a compiled function have in common.
struct Layout {
    first_point: u32,
    first_source: u32,
    /// The source node behind each call.
    sites: Vec<NodeCopy>,
}

/// A physical frame that has been expanded.
struct Frame<'a> {
    layout: &'a Layout,
    /// The context of its first instance. Those of the others follow.
    first_context: u32,
    depth: u32,
}

pub(super) fn expand_contexts(
    plans: &[ModulePlan],
    recorded: &ContextCounts,
) -> Result<Expanded, FormatError> {
    let mut expanded = Expanded::default();
    if recorded.is_empty() {
        return Ok(expanded);
    }
    let layouts = compute_layouts(plans);
    let mut frames: Vec<Frame> = Vec::new();
    for ((key, counters), index) in recorded.iter().zip(0..) {
        let (module, function) = (key.module as usize, key.function as usize);
        let layout = layouts
            .get(module)
            .and_then(|module| module.get(function))
            .ok_or(MISMATCH)?;
        let (caller, depth) = match key.reached {
            Reached::Outside => (Caller::Outside, 1),
            Reached::Folded => (Caller::Folded, 1),
            Reached::Call { context, site } => {
                let frame = &frames[context as usize];
                let call = *frame.layout.sites.get(site as usize).ok_or(MISMATCH)?;
                (Caller::Call(frame.get_call_site(call)), frame.depth + 1)
            }
        };
        if depth > MAX_CONTEXT_DEPTH {
            return Err(MISMATCH);
        }
        let frame = Frame {
            layout,
            first_context: expanded.contexts.len() as u32,
            depth,
        };

        let unfinished = recorded.iter_unfinished_frames(index);
        let unfinished =
            unfinished.map(|(point, frames)| (point.wrapping_sub(layout.first_point), frames));
        let nodes = solve_context(&plans[module], function, counters, unfinished)?;
        for (instance, counts) in plans[module].functions[function]
            .instances
            .iter()
            .zip(nodes.instances)
        {
            let function = layout.first_source + instance.source;
            let caller = instance
                .inlined_at
                .map_or(caller, |call| Caller::Inlined(frame.get_call_site(call)));
            expanded.contexts.push(Context {
                function,
                caller,
                counts,
            });
            if !nodes.is_valid {
                expanded.unsound.push(function);
            }
        }
        frames.push(frame);
    }
    drop_idle(&mut expanded.contexts);
    Ok(expanded)
}

impl Frame<'_> {
    fn get_call_site(&self, call: NodeCopy) -> CallSite {
        CallSite {
            context: self.first_context + call.instance,
            node: call.node,
        }
    }
}

fn compute_layouts(plans: &[ModulePlan]) -> Vec<Vec<Layout>> {
    let mut first_source = 0;
    let module = |plan: &ModulePlan| {
        let mut first_point = 0;
        let function = |function: &FunctionPlan| {
            let sites = function
                .nodes
                .iter()
                .filter(|node| node.calls)
                .map(|node| node.origin);
            let layout = Layout {
                first_point,
                first_source,
                sites: sites.collect(),
            };
            first_point += function.point_count() as u32;
            layout
        };
        let layouts = plan.functions.iter().map(function).collect();
        first_source += plan.sources.len() as u32;
        layouts
    };
    plans.iter().map(module).collect()
}

/// Removes the contexts in and below which nothing ran.
fn drop_idle(contexts: &mut Vec<Context>) {
    let mut is_kept = vec![false; contexts.len()];
    for (index, context) in contexts.iter().enumerate().rev() {
        is_kept[index] |= context.counts.iter().any(|&count| count > 0);
        if let Some(site) = context.caller.site() {
            is_kept[site.context as usize] |= is_kept[index];
        }
    }
    let (mut new_indices, mut kept) = (Vec::with_capacity(contexts.len()), 0);
    contexts.retain_mut(|context| {
        if let Caller::Call(site) | Caller::Inlined(site) = &mut context.caller {
            site.context = new_indices[site.context as usize];
        }
        let keep = is_kept[new_indices.len()];
        new_indices.push(kept);
        kept += u32::from(keep);
        keep
    });
}
