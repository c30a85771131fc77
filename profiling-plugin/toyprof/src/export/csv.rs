//! The counts as one table, whose `kind` column tells what each row counts.

use std::borrow::Cow;
use std::io::Write;

use serde::Serialize;

use crate::display::spreadsheet_text;
use crate::listing::{edge_label, function_lines};
use crate::profile::{NodeEnd, Place, Profile};
use crate::report::cells;

#[derive(Clone, Default, Serialize)]
struct Row<'a> {
    kind: &'static str,
    file: Cow<'a, str>,
    function: Cow<'a, str>,
    line: Option<u32>,
    column: Option<u32>,
    block: Option<usize>,
    to_block: Option<u32>,
    label: Option<Cow<'a, str>>,
    count: u64,
    probability: Option<f64>,
    exact: bool,
}

pub fn write_csv(profile: &Profile, out: &mut dyn Write) -> csv::Result<()> {
    let mut table = csv::Writer::from_writer(out);
    for (index, function) in profile.functions.iter().enumerate() {
        let row = |kind, place: Option<Place>, count| Row {
            kind,
            file: spreadsheet_text(&cells::get_path(profile, place.unwrap_or(function.place)))
                .into_owned()
                .into(),
            function: spreadsheet_text(&function.name),
            line: place.map(|place| place.line),
            column: place.map(|place| place.column),
            count,
            exact: function.inexact.is_none(),
            ..Row::default()
        };
        table.serialize(row("function", Some(function.place), function.calls()))?;
        for costs in &profile.events {
            let label = Some(spreadsheet_text(&costs.event));
            table.serialize(Row {
                label,
                ..row("event", Some(function.place), costs.own[index])
            })?;
        }
        for line in function_lines(profile, index) {
            table.serialize(row("line", Some(line.place), line.count))?;
        }
        for (block, node) in function.nodes.iter().enumerate() {
            let block = Some(block);
            let start = node.statements.first().copied();
            table.serialize(Row {
                block,
                ..row("block", start, node.count)
            })?;
            let (kind, place) = match node.end {
                NodeEnd::Branch { place } | NodeEnd::Switch { place, .. } => {
                    ("branch", Some(place))
                }
                NodeEnd::Jump | NodeEnd::Call { .. } | NodeEnd::Return => ("edge", None),
            };
            let edges = node.edges.iter().zip(super::compute_probabilities(node));
            for (position, (edge, probability)) in edges.enumerate() {
                table.serialize(Row {
                    block,
                    to_block: Some(edge.to),
                    label: edge_label(node, position).map(spreadsheet_text),
                    probability,
                    ..row(kind, place, edge.count)
                })?;
            }
        }
    }
    Ok(table.flush()?)
}
