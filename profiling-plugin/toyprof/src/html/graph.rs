//! A function's flow graph as a person would draw it: calls do not end a block, empty blocks are
//! gone, and each block shows its code. The browser lays it out, when it is looked at.

use std::cmp::Reverse;

use serde::Serialize;

use super::highlight::{Highlighter, Run};
use super::language::Language;
use super::page::Count;
use super::paths::{HotPath, MAX_PATHS};
use super::snippets::extract_snippets;
use crate::listing::{Freshness, SourceText, edge_label};
use crate::profile::{CountedRoute, Function, Node, NodeEnd, Place, Profile};
use crate::report::cells;

/// Of a larger function only the hottest blocks are drawn.
const MAX_BLOCKS: usize = 300;
const MAX_ROWS_PER_BLOCK: usize = 5;
const MAX_ROW_CHARS: usize = 36;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Graph<'a> {
    /// The entry comes first.
    blocks: Vec<Block<'a>>,
    edges: Vec<Edge<'a>>,
    /// How many blocks are left out.
    omitted: usize,
    /// Why the counts are not exact.
    inexact: Option<&'static str>,
    paths: Vec<HotPath>,
    /// How often any path of the function ran.
    path_total: u64,
}

#[derive(Serialize)]
struct Block<'a> {
    count: Count,
    /// The line and the code of its first statements, and of its last.
    rows: Vec<Row<'a>>,
    /// How many rows are left out before the last.
    skipped: usize,
    returns: bool,
}

/// The line, the code, and whether that is truncated.
type Row<'a> = (u32, Vec<Run<'a>>, bool);

#[derive(Serialize)]
struct Edge<'a> {
    from: usize,
    to: usize,
    count: Count,
    /// What selects it, and how often any edge of its block was taken.
    choice: Option<(&'a str, u64)>,
}

impl<'a> Graph<'a> {
    /// The graph of one of [`Profile::functions`], which ran `routes` and is defined in `text`.
    pub fn new(
        profile: &'a Profile,
        index: usize,
        routes: &[&CountedRoute],
        text: Option<&'a SourceText>,
    ) -> Self {
        let function = &profile.functions[index];
        let targets = skip_empty_nodes(function);
        let mut chains = find_chains(function, &targets);
        let omitted = chains.len().saturating_sub(MAX_BLOCKS);
        if omitted > 0 {
            chains[1..].sort_by_key(|chain| Reverse(function.nodes[chain[0]].count));
            chains.truncate(MAX_BLOCKS);
        }
        let mut block_of = vec![None; function.nodes.len()];
        for (block, chain) in chains.iter().enumerate() {
            chain.iter().for_each(|&node| block_of[node] = Some(block));
        }

        let path = |route: &&CountedRoute| {
            HotPath::new(profile, route, |node| block_of[targets[node as usize]])
        };
        let text = text.filter(|text| text.freshness == Freshness::Current);
        let mut graph = Self {
            blocks: chains
                .iter()
                .map(|chain| Block::new(function, chain, text))
                .collect(),
            edges: Vec::new(),
            omitted,
            paths: routes.iter().take(MAX_PATHS).map(path).collect(),
            path_total: cells::sum(routes.iter().map(|route| route.count)),
            inexact: function.inexact.map(|inexact| inexact.reason()),
        };
        for (from, chain) in chains.iter().enumerate() {
            let last = &function.nodes[chain[chain.len() - 1]];
            let departures = cells::sum(last.edges.iter().map(|edge| edge.count));
            graph.edges.extend(
                last.edges
                    .iter()
                    .enumerate()
                    .filter_map(|(position, edge)| {
                        Some(Edge {
                            from,
                            to: block_of[targets[edge.to as usize]]?,
                            count: Count::new(edge.count, function.inexact),
                            choice: edge_label(last, position).map(|label| (label, departures)),
                        })
                    }),
            );
        }
        graph
    }
}

/// For each node, the first on the way from it that has anything to show.
fn skip_empty_nodes(function: &Function) -> Vec<usize> {
    let onward = |index: usize| match &function.nodes[index] {
        Node {
            end: NodeEnd::Jump,
            statements,
            edges,
            ..
        } if statements.is_empty() && index != 0 => edges.first().map(|edge| edge.to as usize),
        _ => None,
    };
    let mut targets = vec![None; function.nodes.len()];
    let mut trail = Vec::new();
    for start in 0..targets.len() {
        let mut at = start;
        // A node on the trail stands for itself for now, which ends a loop of empty nodes.
        while targets[at].is_none() {
            targets[at] = Some(at);
            trail.push(at);
            at = onward(at).unwrap_or(at);
        }
        let target = targets[at];
        trail.drain(..).for_each(|node| targets[node] = target);
    }
    targets.into_iter().flatten().collect()
}

/// The runs of nodes that always follow one another, with the entry's first.
fn find_chains(function: &Function, targets: &[usize]) -> Vec<Vec<usize>> {
    let nodes = &function.nodes;
    let shown = || (0..nodes.len()).filter(|&index| targets[index] == index);
    let mut ways_in = vec![0_usize; nodes.len()];
    for edge in shown().flat_map(|index| &nodes[index].edges) {
        ways_in[targets[edge.to as usize]] += 1;
    }
    let successor = |&index: &usize| {
        let [edge] = nodes[index].edges[..] else {
            return None;
        };
        let next = targets[edge.to as usize];
        // The counts differ where a call did not return, which is worth seeing.
        (next != 0 && ways_in[next] == 1 && nodes[next].count == nodes[index].count).then_some(next)
    };
    let mut follows = vec![false; nodes.len()];
    shown()
        .filter_map(|index| successor(&index))
        .for_each(|next| follows[next] = true);
    let heads = shown().filter(|&index| !follows[index]);
    heads
        .map(|head| std::iter::successors(Some(head), successor).collect())
        .collect()
}

impl<'a> Block<'a> {
    fn new(function: &'a Function, chain: &[usize], text: Option<&'a SourceText>) -> Self {
        let last = &function.nodes[chain[chain.len() - 1]];
        let nodes = chain.iter().map(|&index| &function.nodes[index]);
        let mut rows = extract_snippets(nodes, |place| {
            text.filter(|_| place.file == function.place.file)?
                .get_line(place.line)
        });
        let skipped = rows.len().saturating_sub(MAX_ROWS_PER_BLOCK);
        if skipped > 0 {
            rows.drain(MAX_ROWS_PER_BLOCK - 1..rows.len() - 1);
        }
        let row = |(place, code): (Place, &'a str)| {
            let end = code.char_indices().nth(MAX_ROW_CHARS).map(|(end, _)| end);
            let runs =
                Highlighter::new(Language::C).highlight_line(&code[..end.unwrap_or(code.len())]);
            (place.line, runs, end.is_some())
        };
        Self {
            count: Count::new(function.nodes[chain[0]].count, function.inexact),
            rows: rows.into_iter().map(row).collect(),
            skipped,
            returns: last.end == NodeEnd::Return,
        }
    }
}
