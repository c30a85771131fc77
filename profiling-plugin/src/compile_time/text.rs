//! Prints the rows as OxCaml does: indented, each one's cells and then its name.

use std::borrow::Cow;
use std::io::{self, Write};
use std::time::Duration;

use toyprof_data::display::escape_controls;

use super::Columns;
use super::tree::Row;

const CHUNK_BYTES: usize = 1 << 16;

pub fn write_rows(
    rows: &[Row],
    columns: Columns,
    decimals: u32,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut layout = Layout::new(rows, columns, decimals);
    // The rows with nothing to show that enclose the current one, and are not printed yet.
    let mut silent: Vec<&Row> = Vec::new();
    let mut text = Vec::with_capacity(2 * CHUNK_BYTES);
    for row in rows {
        while silent.pop_if(|outer| outer.depth >= row.depth).is_some() {}
        let start = text.len();
        for outer in &silent {
            text.resize(text.len() + 2 * outer.depth + 1, b' ');
            push_name(&mut text, outer);
        }
        text.resize(text.len() + 2 * row.depth, b' ');
        if !layout.write_cells(row, &mut text) {
            text.truncate(start);
            silent.push(row);
            continue;
        }
        push_name(&mut text, row);
        silent.clear();
        if text.len() > CHUNK_BYTES {
            out.write_all(&text)?;
            text.clear();
        }
    }
    out.write_all(&text)
}

fn push_name(text: &mut Vec<u8>, row: &Row) {
    match &row.name {
        Cow::Borrowed(stage) => text.extend_from_slice(stage.as_bytes()),
        Cow::Owned(users_text) => text.extend_from_slice(escape_controls(users_text).as_bytes()),
    }
    text.push(b'\n');
}

/// A time in units of the last decimal that is shown.
pub fn convert_to_ticks(wall: Duration, decimals: u32) -> u64 {
    const TICKS: [u64; 10] = [
        1_000_000_000,
        100_000_000,
        10_000_000,
        1_000_000,
        100_000,
        10_000,
        1_000,
        100,
        10,
        1,
    ];
    let tick = TICKS[decimals as usize];
    (wall.as_nanos() as u64 + tick / 2) / tick
}

/// Appends `ticks` with a point before its last `decimals` digits, and zeros in front up to `digits`.
pub fn push_decimal(text: &mut Vec<u8>, ticks: u64, decimals: u32, digits: u32) {
    // Most digits of most times are zeros, so only the others are worked out.
    let mut buffer = [b'0'; 21];
    let point = buffer.len() - 1 - decimals as usize;
    buffer[point] = b'.';
    let (mut start, mut rest) = (buffer.len(), ticks);
    while rest > 0 {
        start -= if start == point + 1 { 2 } else { 1 };
        (buffer[start], rest) = (b'0' + (rest % 10) as u8, rest / 10);
    }
    let start = start.min(buffer.len() - 1 - digits.max(decimals + 1) as usize);
    text.extend_from_slice(&buffer[start..buffer.len() - usize::from(decimals == 0)]);
}

struct Layout {
    columns: Columns,
    decimals: u32,
    time_digits: u32,
    /// For the bytes allocated, the peak and the process's peak.
    units: [Unit; 3],
    last_process_peak: String,
}

fn get_memory_columns(row: &Row) -> [u64; 3] {
    [
        row.cost.allocated_bytes,
        row.cost.peak_bytes,
        row.cost.process_peak_bytes,
    ]
}

impl Layout {
    fn new(rows: &[Row], columns: Columns, decimals: u32) -> Self {
        let longest = rows
            .iter()
            .map(|row| row.cost.wall)
            .max()
            .unwrap_or_default();
        let time_digits = convert_to_ticks(longest, decimals)
            .checked_ilog10()
            .unwrap_or(0)
            .max(decimals)
            + 1;
        let largest = |column: usize| {
            rows.iter()
                .map(|row| get_memory_columns(row)[column])
                .max()
                .unwrap_or(0)
        };
        let units = [0, 1, 2]
            .map(|column| Unit::for_bytes(if columns.memory { largest(column) } else { 0 }));
        Self {
            columns,
            decimals,
            time_digits,
            units,
            last_process_peak: String::new(),
        }
    }

    /// Writes each cell and a space after it. False if every cell is empty.
    fn write_cells(&mut self, row: &Row, text: &mut Vec<u8>) -> bool {
        let dashes = |text: &mut Vec<u8>, width: usize| text.resize(text.len() + width, b'-');
        let mut shown = false;
        if self.columns.time {
            match convert_to_ticks(row.cost.wall, self.decimals) {
                0 => dashes(text, (self.time_digits + self.decimals.min(1) + 1) as usize),
                ticks => {
                    push_decimal(text, ticks, self.decimals, self.time_digits);
                    text.push(b's');
                    shown = true;
                }
            }
            text.push(b' ');
        }
        if self.columns.memory {
            let [allocated, peak, process] = [0, 1, 2]
                .map(|column| self.units[column].format_bytes(get_memory_columns(row)[column]));
            let process = process.filter(|cell| {
                *cell != std::mem::replace(&mut self.last_process_peak, cell.clone())
            });
            for (cell, unit) in [allocated, peak, process].iter().zip(self.units) {
                match cell {
                    Some(cell) => text.extend_from_slice(cell.as_bytes()),
                    None => dashes(text, Unit::DIGITS + unit.name.len()),
                }
                shown |= cell.is_some();
                text.push(b' ');
            }
        }
        if self.columns.counters {
            let mut separator: &[u8] = b"[";
            for &(name, value) in &row.counters {
                text.extend_from_slice(std::mem::replace(&mut separator, b"; "));
                text.extend_from_slice(name.as_bytes());
                text.extend_from_slice(b" = ");
                text.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
            }
            text.extend_from_slice(if row.counters.is_empty() {
                b"- "
            } else {
                b"] "
            });
            shown |= !row.counters.is_empty();
        }
        shown
    }
}

#[derive(Clone, Copy)]
struct Unit {
    name: &'static str,
    bytes: u64,
}

impl Unit {
    /// Three digits and a point.
    const DIGITS: usize = 4;

    fn for_bytes(largest: u64) -> Self {
        let power = largest.max(1).ilog(1024).min(3);
        Self {
            name: ["B", "kB", "MB", "GB"][power as usize],
            bytes: 1024u64.pow(power),
        }
    }

    /// None if it prints as zero.
    fn format_bytes(self, bytes: u64) -> Option<String> {
        let exact = format!("{:.3}", bytes as f64 / self.bytes as f64);
        let cut = exact[..Self::DIGITS.max(exact.len() - ".000".len())].trim_end_matches('.');
        (cut != "0.00").then(|| format!("{cut:>width$}{}", self.name, width = Self::DIGITS))
    }
}

#[cfg(test)]
mod tests {
    use toycc_hooks::Cost;

    use super::*;

    fn create_row(depth: usize, name: &'static str, milliseconds: u64, bytes: [u64; 3]) -> Row {
        let [allocated_bytes, peak_bytes, process_peak_bytes] = bytes;
        let wall = Duration::from_millis(milliseconds);
        let cost = Cost {
            wall,
            allocated_bytes,
            peak_bytes,
            process_peak_bytes,
        };
        Row {
            name: name.into(),
            depth,
            cost,
            counters: Vec::new(),
        }
    }

    fn print_rows(time: bool, memory: bool, counters: bool, decimals: u32) -> String {
        let rows = [
            create_row(0, "file=a.toy", 12_000, [129 << 20, 900, 2048]),
            create_row(1, "parse", 3_100, [482_345, 0, 1024]),
            create_row(1, "inline", 0, [10, 0, 1024]),
            create_row(1, "generate", 499, [57_060_000, 0, 0]),
            Row {
                counters: vec![("move", 0), ("spill", 12)],
                ..create_row(2, "regalloc", 0, [0; 3])
            },
        ];
        let mut out = Vec::new();
        write_rows(
            &rows,
            Columns {
                time,
                memory,
                counters,
            },
            decimals,
            &mut out,
        )
        .unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn times_are_padded_with_zeros_and_empty_rows_hidden() {
        assert_eq!(
            print_rows(true, false, false, 3),
            "12.000s file=a.toy\n  03.100s parse\n  00.499s generate\n"
        );
        assert_eq!(
            print_rows(true, false, false, 0),
            "12s file=a.toy\n  03s parse\n"
        );
    }

    #[test]
    fn an_empty_row_stays_for_its_descendants() {
        assert_eq!(
            print_rows(false, false, true, 3),
            " file=a.toy\n   generate\n    [move = 0; spill = 12] regalloc\n"
        );
    }

    #[test]
    fn each_memory_column_has_one_unit_and_three_digits() {
        let lines = [
            "12.0s  129MB  900B 2.00kB - file=a.toy",
            "  03.1s 0.46MB ----- 1.00kB - parse",
            "  00.5s 54.4MB ----- ------ - generate",
            "    ----- ------ ----- ------ [move = 0; spill = 12] regalloc\n",
        ];
        assert_eq!(print_rows(true, true, true, 1), lines.join("\n"));
    }
}
