//! Folded stacks, `main;f;g 30`: a row for each chain of functions, with its own cost.
//!
//! Without contexts, each function is a stack by itself. The cost is the last event recorded if
//! there is one, and otherwise the statements that began.

use std::io::{self, Write};

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use crate::contexts::{FOLDED_FRAME, Shape};
use crate::listing::statements_run;
use crate::profile::{Caller, Profile};

/// The self cost of each stack of names, which runs from the outermost.
type Stacks<'a> = IndexMap<Vec<&'a str>, u64, FxBuildHasher>;

pub fn write_stacks(profile: &Profile, shape: Shape, out: &mut dyn Write) -> io::Result<()> {
    let mut row = String::new();
    for (names, cost) in collect_stacks(profile, shape)
        .into_iter()
        .filter(|&(_, cost)| cost > 0)
    {
        row.clear();
        for name in names {
            row.push(';');
            row.extend(
                name.chars()
                    .map(|c| if c == ';' || c.is_control() { '_' } else { c }),
            );
        }
        writeln!(out, "{} {cost}", &row[1..])?;
    }
    Ok(())
}

fn collect_stacks(profile: &Profile, shape: Shape) -> Stacks<'_> {
    let mut stacks = Stacks::default();
    if profile.contexts.is_empty() {
        for (index, function) in profile.functions.iter().enumerate() {
            let measured = profile.events.last().map(|costs| costs.own[index]);
            add_cost(
                &mut stacks,
                vec![&function.name],
                measured.unwrap_or_else(|| statements_run(function)),
            );
        }
    }
    let mut stack_indices: Vec<usize> = Vec::with_capacity(profile.contexts.len());
    for context in &profile.contexts {
        let mut names = match (context.caller, context.caller.site()) {
            (Caller::Folded, _) => vec![FOLDED_FRAME],
            (_, Some(site)) => stacks.keys()[stack_indices[site.context as usize]].clone(),
            (_, None) => Vec::new(),
        };
        shape.apply_limits(&mut names);
        names.push(&profile.functions[context.function as usize].name);
        stack_indices.push(add_cost(
            &mut stacks,
            names,
            context.statements_run(profile),
        ));
    }
    stacks
}

/// Returns the index of the stack `names`.
fn add_cost<'a>(stacks: &mut Stacks<'a>, names: Vec<&'a str>, cost: u64) -> usize {
    let entry = stacks.entry(names);
    let index = entry.index();
    let total = entry.or_default();
    *total = total.saturating_add(cost);
    index
}
