//! Reads CSV dumps into a [`Build`].

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use csv::StringRecord;
use walkdir::WalkDir;

use super::{Build, FUNCTION_COUNTERS, FunctionKey};
use crate::profile::normalize_path;

/// Columns that make no sense as sums, or that differ from run to run and are not times.
const NOT_SUMMED: [&str; 5] = [
    "alloc",
    "top-heap",
    "absolute-top-heap",
    "loop_depth",
    "directory",
];

impl Build {
    /// Reads these files, and every `.csv` file under these directories.
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut build = Self::default();
        for path in paths {
            let before = build.dumps;
            std::fs::metadata(path).with_context(|| path.display().to_string())?;
            for entry in WalkDir::new(path).sort_by_file_name() {
                let entry = entry?;
                let file = entry.path();
                if !file.is_dir()
                    && (entry.depth() == 0 || file.extension().is_some_and(|e| e == "csv"))
                {
                    build
                        .add_dump(file)
                        .with_context(|| file.display().to_string())?;
                }
            }
            ensure!(
                build.dumps > before,
                "{}: holds no .csv file; make some with `toycc -dump-into-csv -dump-dir`",
                path.display()
            );
        }
        build.make_paths_relative();
        Ok(build)
    }

    /// Names files from the build's root, so that two checkouts can be compared.
    fn make_paths_relative(&mut self) {
        let Some(root) = &self.root else { return };
        let functions = std::mem::take(&mut self.functions);
        for (mut key, function) in functions {
            if let Ok(relative) = Path::new(&key.file).strip_prefix(root) {
                key.file = relative.display().to_string();
            }
            // A dump that names no directory may have that path already.
            while self.functions.contains_key(&key) {
                key.file.insert_str(0, "./");
            }
            self.functions.insert(key, function);
        }
    }

    fn add_dump(&mut self, path: &Path) -> Result<()> {
        const FOREIGN: &str =
            "not a dump from `toycc -dump-into-csv`: its first column is not `pass name`";
        // The CSV reader would hold all of a file that has no line end before it could reject it.
        let (mut file, mut start) = (File::open(path)?, Vec::new());
        file.by_ref().take(64).read_to_end(&mut start)?;
        ensure!(
            memchr::memmem::find(&start, b"pass name").is_some(),
            FOREIGN
        );
        let mut reader = csv::ReaderBuilder::new()
            .flexible(true)
            .from_reader(start.as_slice().chain(file));
        let header = reader
            .headers()
            .ok()
            .filter(|header| header.get(0) == Some("pass name"));
        let header = header.context(FOREIGN)?.clone();
        let mut record = StringRecord::new();
        let directory_column = header.iter().position(|name| name == "directory");
        let mut directory = None;
        for row in 2u64.. {
            let place = || format!("row {row}");
            if !reader.read_record(&mut record).with_context(place)? {
                break;
            }
            if let Some(cell) = directory_column
                .and_then(|column| record.get(column))
                .filter(|cell| !cell.is_empty())
            {
                let root = self.root.get_or_insert_with(|| cell.into());
                while !Path::new(cell).starts_with(&root) && root.pop() {}
                directory = Some(PathBuf::from(cell));
            }
            if record.iter().any(|cell| !cell.trim().is_empty()) {
                self.add_row(&header, &record, directory.as_deref())
                    .with_context(place)?;
            }
        }
        self.dumps += 1;
        Ok(())
    }

    fn add_row(
        &mut self,
        header: &StringRecord,
        record: &StringRecord,
        directory: Option<&Path>,
    ) -> Result<()> {
        let (cells, columns) = (record.len(), header.len());
        ensure!(
            cells == columns,
            "{cells} cells, but the header has {columns}; is the file truncated?"
        );
        let row = Row::parse(record[0].trim());
        let mut function = row.function.map(|name| {
            let key = FunctionKey {
                name: name.replace("%2F", "/"),
                file: match directory.filter(|_| !row.file.is_empty()) {
                    Some(directory) => normalize_path(&directory.join(row.file))
                        .display()
                        .to_string(),
                    None => row.file.to_owned(),
                },
            };
            self.functions.entry(key).or_default()
        });
        for (column, cell) in header.iter().zip(record.iter().map(str::trim)).skip(1) {
            if cell.is_empty() || NOT_SUMMED.contains(&column) {
                continue;
            }
            let not_a_number = || format!("`{cell}` in the column `{column}` is not a number");
            if column != "time" {
                let value = cell.parse().ok().with_context(not_a_number)?;
                let stage = row.stage.rsplit('/').next().unwrap_or_default();
                add(
                    self.counters
                        .entry(format!("{stage}.{column}"))
                        .or_default(),
                    value,
                );
                let shown = FUNCTION_COUNTERS.iter().position(|&name| name == column);
                if let (Some(function), Some(index)) = (&mut function, shown) {
                    add(function.counters[index].get_or_insert(0), value);
                }
                continue;
            }
            let time = cell
                .parse()
                .ok()
                .filter(|time: &f64| time.is_finite() && *time >= 0.0);
            let time = (time.with_context(not_a_number)? * 1e9).round() as u64;
            if row.is_outermost {
                add(&mut self.nanoseconds, time);
            }
            match (row.kind, &mut function) {
                (Kind::Function, Some(function)) => add(&mut function.nanoseconds, time),
                (Kind::Stage, function) => {
                    let entry = self.stages.entry(row.stage.clone());
                    let stage = entry.index();
                    add(entry.or_default(), time);
                    if let Some(function) = function {
                        match function
                            .stages
                            .iter_mut()
                            .find(|(known, _)| *known == stage)
                        {
                            Some((_, total)) => add(total, time),
                            None => function.stages.push((stage, time)),
                        }
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn add(total: &mut u64, value: u64) {
    *total = total.saturating_add(value);
}

/// A row's path, such as `file=src/a.toy//codegen/function=main/generate/regalloc`, taken apart.
struct Row<'a> {
    file: &'a str,
    function: Option<&'a str>,
    /// The rest, such as `codegen/generate/regalloc`.
    stage: String,
    kind: Kind,
    is_outermost: bool,
}

/// What a path's last name is.
#[derive(Clone, Copy)]
enum Kind {
    Stage,
    Function,
    /// A file, a module, a block or `other`.
    Rest,
}

impl<'a> Row<'a> {
    fn parse(path: &'a str) -> Self {
        let (file, rest) = match path.strip_prefix("file=") {
            Some(named) => named
                .split_once("//")
                .unwrap_or((named.trim_end_matches('/'), "")),
            None => ("", path),
        };
        let is_outermost = if file.is_empty() {
            !rest.contains('/')
        } else {
            rest.is_empty()
        };
        let mut row = Self {
            file,
            function: None,
            stage: String::new(),
            kind: Kind::Rest,
            is_outermost,
        };
        for name in rest.split('/') {
            row.kind = if let Some(function) = name.strip_prefix("function=") {
                row.function = Some(function);
                Kind::Function
            } else if matches!(name, "" | "module" | "other") || name.starts_with("block=") {
                Kind::Rest
            } else {
                row.stage
                    .extend([if row.stage.is_empty() { "" } else { "/" }, name]);
                Kind::Stage
            };
        }
        row
    }
}
