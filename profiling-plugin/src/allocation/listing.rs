//! Finds where each lowered block's instructions and edits begin, from Cranelift's listing. This is
//! the only file that reads that text.
//!
//! The listing has a label for each block, then one line for each instruction and each edit, with
//! two exceptions: the instruction that receives the arguments has no line, and a return has as
//! many as the epilogue. So counting lines places every edit, with no need to parse assembly.

use std::ops::Range;

use regalloc2::{Inst, Output, ProgPoint};

use super::EditKind;

pub struct ListedBlock<'a> {
    /// Indexes the allocator's edits.
    pub edits: Range<usize>,
    pub lines: Vec<Line<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    pub text: &'a str,
    pub item: Item,
}

impl Line<'_> {
    pub fn is_call(&self) -> bool {
        let mnemonic = self.text.split(' ').next();
        matches!(mnemonic, Some("call" | "bl" | "blr"))
    }
}

/// What a [`Line`] shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item {
    /// A lowered instruction, as the allocator numbers it; for a return, the epilogue's first line.
    Instruction(Inst),
    /// An index into the allocator's edits.
    Edit(usize),
}

/// The blocks in lowered order. `returns` says which of them end with a return.
pub fn parse_listing<'a>(
    listing: &'a str,
    output: &Output,
    returns: &[bool],
) -> Option<Vec<ListedBlock<'a>>> {
    let mut blocks = vec![Vec::new(); returns.len()];
    let mut current = None;
    for line in listing.lines() {
        if let Some(label) = line.strip_prefix("block") {
            current = Some(label.strip_suffix(':')?.parse::<usize>().ok()?);
        } else if let Some(block) = current.filter(|_| !line.starts_with("  ; ")) {
            blocks.get_mut(block)?.push(line.trim_start());
        }
    }
    // Whether there is an instruction for the arguments depends on which of them lowering used.
    [1, 0]
        .into_iter()
        .find_map(|unlisted| match_lines(&blocks, output, returns, unlisted))
}

/// None if the lines do not fit, given that the first `unlisted` instructions have none.
fn match_lines<'a>(
    blocks: &[Vec<&'a str>],
    output: &Output,
    returns: &[bool],
    unlisted: usize,
) -> Option<Vec<ListedBlock<'a>>> {
    let (instructions, edits) = (output.inst_alloc_offsets.len(), &output.edits);
    let lines: usize = blocks.iter().map(Vec::len).sum();
    let surplus = (lines + unlisted).checked_sub(instructions + edits.len())?;
    let epilogue_surplus = surplus / returns.iter().filter(|&&returns| returns).count().max(1);

    let (mut instruction, mut edit) = (unlisted, 0);
    let mut placed = Vec::with_capacity(blocks.len());
    for (texts, &returns) in blocks.iter().zip(returns) {
        let length = texts
            .len()
            .checked_sub(if returns { epilogue_surplus } else { 0 })?;
        let first_edit = edit;
        let mut lines = Vec::with_capacity(length);
        for &text in &texts[..length] {
            let next = Inst::new(instruction);
            let item = match edits
                .get(edit)
                .filter(|(at, _)| *at <= ProgPoint::before(next))
            {
                Some((_, shown))
                    if EditKind::of(shown) != EditKind::Move && !text.contains("sp") =>
                {
                    return None;
                }
                Some(_) => Item::Edit(edit),
                None => Item::Instruction(next),
            };
            *if item == Item::Edit(edit) {
                &mut edit
            } else {
                &mut instruction
            } += 1;
            lines.push(Line { text, item });
        }
        // Nothing follows a block's terminator.
        matches!(lines.last()?.item, Item::Instruction(_)).then_some(())?;
        placed.push(ListedBlock {
            edits: first_edit..edit,
            lines,
        });
    }
    (instruction == instructions && edit == edits.len()).then_some(placed)
}
