//! Writes the rows as CSV: a path of names, then plain seconds, bytes and a column for each counter.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;

use toycc_hooks::Result;
use toyprof_data::display::spreadsheet_text;

use super::Columns;
use super::text::{convert_to_ticks, push_decimal};
use super::tree::Row;

/// With a `directory`, a last column has it in the first row.
pub fn write_rows(
    rows: &[Row],
    columns: Columns,
    decimals: u32,
    mut directory: Option<&Path>,
    out: &mut dyn Write,
) -> Result<()> {
    let counters: BTreeSet<_> = rows
        .iter()
        .flat_map(|row| &row.counters)
        .map(|&(name, _)| name)
        .collect();
    let mut header = vec!["pass name"];
    header.extend(["time"].iter().filter(|_| columns.time));
    header.extend(
        ["alloc", "top-heap", "absolute-top-heap"]
            .iter()
            .filter(|_| columns.memory),
    );
    header.extend(&counters);
    let has_directory = directory.is_some();
    header.extend(directory.map(|_| "directory"));
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(header)?;

    let mut path = String::new();
    // Where the path ends at each depth.
    let mut ends: Vec<usize> = Vec::new();
    let (mut cell, mut numbers) = (Vec::new(), Vec::new());
    for row in rows {
        ends.truncate(row.depth);
        path.truncate(ends.last().copied().unwrap_or(0));
        push_element(&mut path, row);
        ends.push(path.len());

        let cost = row.cost;
        let memory = [
            cost.allocated_bytes,
            cost.peak_bytes,
            cost.process_peak_bytes,
        ];
        let time = [(convert_to_ticks(cost.wall, decimals), decimals)]
            .into_iter()
            .filter(|_| columns.time);
        let costs = time.chain(
            memory
                .into_iter()
                .filter(|_| columns.memory)
                .map(|bytes| (bytes, 0)),
        );
        numbers.clear();
        numbers.extend(costs.map(|number| Some(number).filter(|&(value, _)| value > 0)));
        let counter = |name: &&str| row.counters.iter().find(|counter| counter.0 == *name);
        numbers.extend(
            counters
                .iter()
                .map(|name| counter(name).map(|&(_, value)| (value, 0))),
        );
        if numbers.iter().all(Option::is_none) {
            continue;
        }
        writer.write_field(&*spreadsheet_text(&path))?;
        for number in &numbers {
            cell.clear();
            if let &Some((value, decimals)) = number {
                push_decimal(&mut cell, value, decimals, 1);
            }
            writer.write_field(&cell)?;
        }
        if has_directory {
            writer.write_field(
                &*directory
                    .take()
                    .map(Path::to_string_lossy)
                    .unwrap_or_default(),
            )?;
        }
        writer.write_record(None::<&str>)?;
    }
    Ok(writer.flush()?)
}

/// A file's name ends at `//` and any other at `/`, so neither may hold that.
fn push_element(path: &mut String, row: &Row) {
    if row.depth > 0 {
        path.push('/');
    }
    if row.name.starts_with("file=") {
        path.extend(
            row.name
                .split('/')
                .filter(|part| !part.is_empty())
                .flat_map(|part| [part, "/"]),
        );
    } else {
        path.push_str(&row.name.replace('/', "%2F"));
    }
}
