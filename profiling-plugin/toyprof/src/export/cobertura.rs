//! Cobertura's XML format, after its `coverage-04.dtd`. A directory is a package, and a file a class.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use crate::coverage::{Coverage, FileCoverage, Ratio, Totals};
use crate::display::escape_controls;
use crate::profile::resolve_path;

pub fn write_report(coverage: &Coverage, out: &mut dyn Write) -> io::Result<()> {
    let root = resolve_path(".".as_ref());
    let mut packages = BTreeMap::<&Path, Vec<&FileCoverage>>::new();
    for file in &coverage.files {
        let path = file.path.strip_prefix(&root).unwrap_or(&file.path);
        packages
            .entry(path.parent().unwrap_or(path))
            .or_default()
            .push(file);
    }
    let totals = Totals::from_files(&coverage.files);
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(
        out,
        r#"<coverage {} lines-covered="{}" lines-valid="{}" branches-covered="{}" branches-valid="{}" version="{}" timestamp="{}">"#,
        format_rates(totals),
        totals.lines.covered,
        totals.lines.total,
        totals.branches.covered,
        totals.branches.total,
        env!("CARGO_PKG_VERSION"),
        SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs()
    )?;
    writeln!(
        out,
        "<sources><source>{}</source></sources>\n<packages>",
        escape_xml(&root.to_string_lossy())
    )?;
    for (directory, files) in packages {
        let rates = format_rates(Totals::from_files(files.iter().copied()));
        writeln!(
            out,
            r#"<package name="{}" {rates}><classes>"#,
            escape_xml(&directory.to_string_lossy())
        )?;
        files
            .iter()
            .try_for_each(|file| write_class(file, &root, out))?;
        writeln!(out, "</classes></package>")?;
    }
    writeln!(out, "</packages>\n</coverage>")
}

fn write_class(file: &FileCoverage, root: &Path, out: &mut dyn Write) -> io::Result<()> {
    let name = escape_xml(
        &file
            .path
            .strip_prefix(root)
            .unwrap_or(&file.path)
            .to_string_lossy(),
    );
    writeln!(
        out,
        r#"<class name="{name}" filename="{name}" {}><methods>"#,
        format_rates(Totals::from_files([file]))
    )?;
    for (name, &(number, calls)) in &file.functions {
        let rates = format_rates(Totals {
            lines: Ratio::from_counts([calls]),
            ..Totals::default()
        });
        writeln!(
            out,
            r#"<method name="{}" signature="" {rates}><lines><line number="{number}" hits="{calls}"/></lines></method>"#,
            escape_xml(name)
        )?;
    }
    writeln!(out, "</methods><lines>")?;
    for line in &file.lines {
        write!(
            out,
            r#"<line number="{}" hits="{}""#,
            line.number, line.count
        )?;
        match line.count_outcomes() {
            Ratio { total: 0, .. } => writeln!(out, r#" branch="false"/>"#)?,
            Ratio { covered, total } => writeln!(
                out,
                r#" branch="true" condition-coverage="{}% ({covered}/{total})"/>"#,
                100 * covered / total
            )?,
        }
    }
    writeln!(out, "</lines></class>")
}

fn format_rates(totals: Totals) -> String {
    format!(
        r#"line-rate="{}" branch-rate="{}" complexity="0""#,
        totals.lines.fraction(),
        totals.branches.fraction()
    )
}

fn escape_xml(text: &str) -> String {
    quick_xml::escape::escape(escape_controls(text)).into_owned()
}
