//! The calling contexts as a flame graph. Calls of one function from different places in one caller
//! share a frame, and a frame's width is the statements run in it and below it.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::page::Count;
use crate::profile::{Caller, Profile};

/// More would be far narrower than a pixel, even after a zoom.
const MAX_FRAMES: usize = 20_000;

#[derive(Clone, Default, Serialize)]
pub(super) struct Frame<'a> {
    name: &'a str,
    /// An index into [`Profile::functions`].
    #[serde(skip)]
    function: usize,
    /// An earlier frame.
    parent: Option<usize>,
    /// Whether the program had no room left to record who called it.
    folded: bool,
    calls: Count,
    own: Count,
    total: Count,
    href: String,
}

/// The widest frames, each after its parent. `href` gives the link to a function.
pub(super) fn collect_frames(profile: &Profile, href: impl Fn(usize) -> String) -> Vec<Frame<'_>> {
    let mut frames = merge_call_sites(profile);
    for index in (0..frames.len()).rev() {
        frames[index].total = frames[index].total + frames[index].own;
        if let Some(parent) = frames[index].parent {
            frames[parent].total = frames[parent].total + frames[index].total;
        }
    }
    // The sort is stable, and no frame is wider than its parent, so parents stay first.
    let mut order: Vec<_> = (0..frames.len())
        .filter(|&index| frames[index].total.value > 0)
        .collect();
    order.sort_by_key(|&index| Reverse(frames[index].total.value));
    order.truncate(MAX_FRAMES);
    let positions: FxHashMap<_, _> = order.iter().copied().zip(0..).collect();
    let kept = |&index: &usize| Frame {
        parent: frames[index].parent.map(|parent| positions[&parent]),
        href: href(frames[index].function),
        ..frames[index].clone()
    };
    order.iter().map(kept).collect()
}

fn merge_call_sites(profile: &Profile) -> Vec<Frame<'_>> {
    let mut frames = Vec::new();
    let mut by_caller = FxHashMap::default();
    let mut frame_of_context = Vec::with_capacity(profile.contexts.len());
    for context in &profile.contexts {
        let function = &profile.functions[context.function as usize];
        let parent = (context.caller.site()).map(|site| frame_of_context[site.context as usize]);
        let folded = context.caller == Caller::Folded;
        let index = *by_caller
            .entry((parent, context.function, folded))
            .or_insert_with(|| {
                frames.push(Frame {
                    name: &function.name,
                    function: context.function as usize,
                    parent,
                    folded,
                    ..Frame::default()
                });
                frames.len() - 1
            });
        let frame = &mut frames[index];
        frame.calls = frame.calls + Count::new(context.calls(), function.inexact);
        frame.own = frame.own + Count::new(context.statements_run(profile), function.inexact);
        frame_of_context.push(index);
    }
    frames
}
