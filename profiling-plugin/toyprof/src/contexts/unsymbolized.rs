//! The physical frames of a profile, in the layout of `llvm-profgen --skip-symbolization`.
//!
//! The program records call sites, not machine addresses, so an address here is a block's number:
//! the low 32 bits are the block in its function, and the rest number a copy of a function. Copy
//! N + 1 is function N itself, and inlined copies follow the last function.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::Shape;
use crate::profile::{CallSite, Caller, Profile};

/// Stands for folded callers.
const FOLDED_ADDRESS: u64 = 0;

#[derive(Default)]
struct Counts {
    blocks: BTreeMap<u64, u64>,
    calls: BTreeMap<(u64, u64), u64>,
}

/// Writes each chain of real calls, then its blocks as `FROM-TO:COUNT` and the real calls that it
/// makes as `FROM->TO:COUNT`, each list after its length.
pub fn write_unsymbolized(profile: &Profile, shape: Shape, out: &mut dyn Write) -> io::Result<()> {
    let starts = first_addresses(profile);
    let address = |site: CallSite| starts[site.context as usize] + u64::from(site.node);
    let stack = |context: usize| {
        let chain = std::iter::successors(Some(profile.contexts[context].caller), |caller| {
            Some(profile.contexts[caller.site()?.context as usize].caller)
        });
        let real = chain.filter_map(|caller| match caller {
            Caller::Call(site) => Some(address(site)),
            Caller::Folded => Some(FOLDED_ADDRESS),
            Caller::Inlined(_) | Caller::Outside => None,
        });
        let mut stack: Vec<u64> = real.collect();
        stack.reverse();
        shape.physical().apply_limits(&mut stack);
        stack
    };

    let add = |sum: &mut u64, count: u64| *sum = sum.saturating_add(count);
    let mut stacks = BTreeMap::<Vec<u64>, Counts>::new();
    for (index, context) in profile.contexts.iter().enumerate() {
        let blocks = &mut stacks.entry(stack(index)).or_default().blocks;
        for (&count, block) in context
            .counts
            .iter()
            .zip(starts[index]..)
            .filter(|(n, _)| **n > 0)
        {
            add(blocks.entry(block).or_default(), count);
        }
        if let (Caller::Call(site), calls @ 1..) = (context.caller, context.calls()) {
            let caller = stacks.entry(stack(site.context as usize)).or_default();
            add(
                caller
                    .calls
                    .entry((address(site), starts[index]))
                    .or_default(),
                calls,
            );
        }
    }

    for (stack, Counts { blocks, calls }) in stacks {
        let frames: Vec<_> = stack
            .iter()
            .map(|address| format!("{address:#x}"))
            .collect();
        writeln!(out, "[{}]\n  {}", frames.join(" @ "), blocks.len())?;
        for (block, count) in blocks {
            writeln!(out, "  {block:x}-{block:x}:{count}")?;
        }
        writeln!(out, "  {}", calls.len())?;
        for ((from, to), count) in calls {
            writeln!(out, "  {from:x}->{to:x}:{count}")?;
        }
    }
    Ok(())
}

/// For each context, the address of its first block.
fn first_addresses(profile: &Profile) -> Vec<u64> {
    let mut inlined_copies = FxHashMap::<u64, u64>::default();
    let mut starts: Vec<u64> = Vec::with_capacity(profile.contexts.len());
    for context in &profile.contexts {
        let copy = match context.caller {
            Caller::Inlined(site) => {
                let next = (profile.functions.len() + inlined_copies.len()) as u64;
                let call = starts[site.context as usize] + u64::from(site.node);
                *inlined_copies.entry(call).or_insert(next)
            }
            _ => context.function.into(),
        };
        starts.push((copy + 1) << 32);
    }
    starts
}
