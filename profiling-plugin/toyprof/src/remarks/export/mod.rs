//! Remarks as rows, for SQL, DuckDB, Spark and spreadsheets. All formats have the same columns.

#[cfg(feature = "sqlite")]
mod sqlite;

use std::borrow::Cow;
use std::io::Write;

use anyhow::Result;
use serde::Serialize;

use super::{Change, Duplicates, Location, Remark, Selection, demangle_symbol};
use crate::display::spreadsheet_text;

const IN_MEMORY: &str = "writing to memory cannot fail";

#[derive(Serialize)]
struct Row<'a> {
    kind: &'static str,
    pass: &'a str,
    name: &'a str,
    #[serde(flatten)]
    place: PlaceColumns<'a>,
    function: &'a str,
    demangled: Cow<'a, str>,
    hotness: Option<u64>,
    added: Option<bool>,
    message: String,
    args: Vec<ArgRow<'a>>,
}

#[derive(Serialize)]
struct ArgRow<'a> {
    key: &'a str,
    value: &'a str,
    #[serde(flatten)]
    place: Option<PlaceColumns<'a>>,
}

#[derive(Default, Serialize)]
struct PlaceColumns<'a> {
    file: Option<&'a str>,
    line: Option<u32>,
    /// `column` is a reserved word in SQL.
    col: Option<u32>,
}

impl<'a> Row<'a> {
    fn new(remark: &'a Remark) -> Self {
        let columns = |location: &'a Location| PlaceColumns {
            file: Some(&location.file),
            line: Some(location.line),
            col: Some(location.column),
        };
        let args = remark.args.iter().map(|arg| ArgRow {
            key: &arg.key,
            value: &arg.value,
            place: arg.location.as_ref().map(columns),
        });
        Self {
            kind: remark.kind.tag(),
            pass: &remark.pass,
            name: &remark.name,
            place: remark.location.as_ref().map(columns).unwrap_or_default(),
            function: &remark.function,
            demangled: demangle_symbol(&remark.function),
            hotness: remark.hotness,
            added: remark.change.map(|change| change == Change::Added),
            message: remark.message(),
            args: args.collect(),
        }
    }
}

impl Selection<'_> {
    /// Writes one JSON object a line.
    pub fn write_json_lines(&self, duplicates: Duplicates, out: &mut dyn Write) -> Result<()> {
        self.write_each(duplicates, out, |bytes, remark, _| {
            serde_json::to_writer(&mut *bytes, &Row::new(remark)).expect(IN_MEMORY);
            bytes.push(b'\n');
        })
    }

    /// Writes CSV with a header. The arguments are one column of JSON.
    pub fn write_csv(&self, duplicates: Duplicates, out: &mut dyn Write) -> Result<()> {
        writeln!(
            out,
            "kind,pass,name,file,line,col,function,demangled,hotness,added,message,args"
        )?;
        self.write_each(duplicates, out, |bytes, remark, _| {
            let row = Row::new(remark);
            let cells = (
                row.kind,
                spreadsheet_text(row.pass),
                spreadsheet_text(row.name),
                row.place.file.map(spreadsheet_text),
                row.place.line,
                row.place.col,
                spreadsheet_text(row.function),
                spreadsheet_text(&row.demangled),
                row.hotness,
                row.added,
                spreadsheet_text(&row.message),
                serde_json::to_string(&row.args).expect(IN_MEMORY),
            );
            let mut writer = csv::WriterBuilder::new()
                .has_headers(false)
                .buffer_capacity(512)
                .from_writer(bytes);
            writer.serialize(cells).expect(IN_MEMORY);
        })
    }
}
