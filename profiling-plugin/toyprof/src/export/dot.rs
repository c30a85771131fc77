//! Flow graphs for Graphviz: blocks with their visits and source, edges with their probabilities.

use std::io::{self, Write};

use crate::display::escape_controls;
use crate::listing::{Sources, edge_label};
use crate::profile::{Function, Node, Profile};
use crate::report::cells;

/// Writes one Graphviz graph, with a cluster for each of the given [`Profile::functions`].
pub fn write_flow_graphs(
    profile: &Profile,
    sources: &Sources,
    functions: impl IntoIterator<Item = usize>,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(out, "digraph profile {{")?;
    writeln!(out, "  graph [fontname=\"sans-serif\"];")?;
    writeln!(
        out,
        "  node [shape=box, style=filled, fontname=\"monospace\", fontsize=10];"
    )?;
    writeln!(out, "  edge [fontname=\"sans-serif\", fontsize=9];")?;
    for index in functions {
        let function = &profile.functions[index];
        let place = cells::format_line(profile, function.place);
        let mut title = escape_label(&format!("{} ({place})", function.name));
        if let Some(inexact) = function.inexact {
            title += &format!("\\n~ inexact: {}", inexact.reason());
        }
        writeln!(out, "  subgraph cluster_{index} {{\n    label=\"{title}\";")?;
        write_graph(function, &format!("f{index}_"), sources, out)?;
        writeln!(out, "  }}")?;
    }
    writeln!(out, "}}")
}

fn write_graph(
    function: &Function,
    prefix: &str,
    sources: &Sources,
    out: &mut dyn Write,
) -> io::Result<()> {
    let hottest = function
        .nodes
        .iter()
        .map(|node| node.count)
        .max()
        .unwrap_or(0)
        .max(1);
    let heat = |count: u64| (count as f64 / hottest as f64).min(1.0).sqrt();
    for (id, node) in function.nodes.iter().enumerate() {
        let visits = cells::format_count(node.count, function.inexact);
        let label = format!(
            "block {id}, visits: {visits}\\l{}",
            source_rows(node, sources)
        );
        let look = match node.count {
            0 => "style=dashed, color=gray, fontcolor=gray40".to_owned(),
            count => format!("fillcolor=\"0.06 {:.2} 1\"", 0.6 * heat(count)),
        };
        writeln!(out, "    {prefix}{id} [label=\"{label}\", {look}];")?;

        let departures = cells::sum(node.edges.iter().map(|edge| edge.count));
        for (position, edge) in node.edges.iter().enumerate() {
            let mut label = cells::format_count(edge.count, function.inexact);
            if let Some(outcome) = edge_label(node, position) {
                let outcome = escape_label(&cells::shorten_text(outcome, 30));
                label = format!(
                    "{outcome} {}\\n{label}",
                    cells::format_share(edge.count, departures)
                );
            }
            let look = match edge.count {
                0 => "style=dashed, color=gray".to_owned(),
                count => format!("penwidth={:.1}", 1.0 + 2.0 * heat(count)),
            };
            writeln!(
                out,
                "    {prefix}{id} -> {prefix}{} [label=\" {label}\", {look}];",
                edge.to
            )?;
        }
    }
    Ok(())
}

/// The first lines that a node touches, each ended by Graphviz's "align left".
fn source_rows(node: &Node, sources: &Sources) -> String {
    const MAX_ROWS: usize = 8;
    let mut places = node.statements.clone();
    if let Some(place) = node.end.place() {
        places.push(place);
    }
    places.retain(|place| place.line != 0);
    places.dedup_by_key(|place| (place.file, place.line));
    let rows = places.iter().take(MAX_ROWS).map(|&place| {
        format!(
            "{}: {}\\l",
            place.line,
            escape_label(&cells::shorten_text(sources.get_excerpt(place), 60))
        )
    });
    rows.chain((places.len() > MAX_ROWS).then(|| "...\\l".to_owned()))
        .collect()
}

/// Graphviz reads both backslash escapes and HTML entities in a quoted label.
fn escape_label(text: &str) -> String {
    escape_controls(text)
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('&', "&amp;")
}
