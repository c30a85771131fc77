//! Decides which source pages there are, what each is called and holds, and where its text is.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::language::Language;
use super::names::{FUNCTION_KEYS, Names};
use super::page::Count;
use super::{Options, Report, paths};
use crate::listing::{FileCounts, Line, SourceText};
use crate::profile::{CountedRoute, Place, SourceFile};
use crate::remarks::store::{Record, Spot, TextId};

/// A larger file is no source.
const MAX_SOURCE_BYTES: u64 = 1 << 30;

/// An index into [`Site::pages`]. The profile's files come first, in their order.
pub(super) type PageId = usize;

pub(super) struct Site<'a> {
    pub report: Report<'a>,
    pub options: &'a Options,
    pub names: Names<'a>,
    pub pages: Vec<SourcePage<'a>>,
    /// The paths of each of the profile's functions.
    pub routes: Vec<Vec<&'a CountedRoute>>,
    /// The line with the highest count.
    pub hottest_line: Option<Line>,
    /// The highest hotness of any remark.
    pub hottest_remark: u64,
    page_ids: FxHashMap<TextId, PageId>,
    /// Where functions are defined, both by name and by name and file, since statics share names.
    definitions: FxHashMap<(TextId, Option<TextId>), Spot>,
    inexact_key: Option<TextId>,
}

pub(super) struct SourcePage<'a> {
    /// The source's path, as the compiler had it.
    pub path: String,
    /// The page's file. Nothing of the path gets into it that could lead out of the directory.
    pub href: String,
    /// By line and column.
    pub remarks: Vec<&'a Record>,
    pub counts: FileCounts<'a>,
    origin: Origin<'a>,
}

enum Origin<'a> {
    Profile(&'a SourceFile),
    Found(PathBuf),
    /// With the reason.
    Absent(&'static str),
}

impl<'a> Site<'a> {
    pub fn new(report: Report<'a>, options: &'a Options) -> Result<Self> {
        let store = report.remarks;
        let mut site = Self {
            report,
            options,
            names: Names::new(store, options.demangler.as_deref())?,
            pages: Vec::new(),
            routes: report.profile.map(paths::by_function).unwrap_or_default(),
            hottest_line: None,
            hottest_remark: store
                .records
                .iter()
                .filter_map(|record| record.hotness)
                .max()
                .unwrap_or(0),
            page_ids: FxHashMap::default(),
            definitions: FxHashMap::default(),
            inexact_key: store.inexact_key(),
        };
        let mut by_path = FxHashMap::default();
        if let Some(profile) = report.profile {
            for (file, counts) in profile.files.iter().zip(FileCounts::of(profile)) {
                for path in [&file.path, &file.directory.join(&file.path)] {
                    by_path
                        .entry(without_dots(path))
                        .or_insert(Some(site.pages.len()));
                }
                let page = SourcePage::new(&file.path, site.pages.len(), Origin::Profile(file));
                site.pages.push(SourcePage { counts, ..page });
            }
        }
        let lines = site.pages.iter().flat_map(|page| &page.counts.lines);
        site.hottest_line = lines.rev().max_by_key(|line| line.peak).copied();
        site.place_remarks(by_path);
        site.find_definitions();
        Ok(site)
    }

    /// Gives a page to each file that has a remark, and to each that is linked to and can be read.
    fn place_remarks(&mut self, mut by_path: FxHashMap<PathBuf, Option<PageId>>) {
        let store = self.report.remarks;
        let remarked = store
            .records
            .iter()
            .filter_map(|record| Some((record.spot?.file, true)));
        let linked = store
            .pieces
            .iter()
            .filter_map(|piece| Some((piece.spot?.file, false)));
        let mut visited = vec![false; store.texts.len()];
        for (file, has_remarks) in remarked.chain(linked) {
            if std::mem::replace(&mut visited[file.0 as usize], true) {
                continue;
            }
            let page = by_path
                .entry(without_dots(Path::new(&store[file])))
                .or_insert_with_key(|path| {
                    let origin = locate_source(path, self.options);
                    (has_remarks || matches!(origin, Origin::Found(_))).then(|| {
                        self.pages
                            .push(SourcePage::new(path, self.pages.len(), origin));
                        self.pages.len() - 1
                    })
                });
            self.page_ids.extend(page.map(|page| (file, page)));
        }
        for record in &store.records {
            if let Some(spot) = record.spot {
                self.pages[self.page_ids[&spot.file]].remarks.push(record);
            }
        }
        for page in &mut self.pages {
            page.remarks
                .sort_by_cached_key(|record| record.spot.map(|spot| (spot.line, spot.column)));
        }
    }

    fn find_definitions(&mut self) {
        let store = self.report.remarks;
        let named = (store.pieces.iter())
            .filter(|piece| piece.spot.is_some() && FUNCTION_KEYS.contains(&&store[piece.key]))
            .map(|piece| (piece.value, piece.spot));
        // These speak of a whole function, and stand on its first line.
        let whole = (store.records.iter())
            .filter(|record| matches!(&store[record.name], "InstructionCount" | "StackSize"))
            .map(|record| (record.function, record.spot));
        for (function, spot) in named.chain(whole) {
            if let Some(spot) = spot.filter(|spot| spot.line != 0) {
                self.definitions.entry((function, None)).or_insert(spot);
                self.definitions
                    .entry((function, Some(spot.file)))
                    .or_insert(spot);
            }
        }
    }

    /// The page that shows `spot`.
    pub fn page_of(&self, spot: Spot) -> Option<PageId> {
        self.page_ids.get(&spot.file).copied()
    }

    /// The link to a place of the profile; empty if its file is not known.
    pub fn format_href(&self, place: Place) -> String {
        let page = (self.pages.get(place.file as usize))
            .filter(|page| matches!(page.origin, Origin::Profile(_)));
        page.map_or_else(String::new, |page| format!("{}#L{}", page.href, place.line))
    }

    /// Where `function` is defined, as seen from the file `near`.
    pub fn find_definition(&self, function: TextId, near: Option<TextId>) -> Option<Spot> {
        let found = self.definitions.get(&(function, near));
        found
            .or_else(|| self.definitions.get(&(function, None)))
            .copied()
    }

    /// A remark's hotness, unless no remark has any.
    pub fn get_hotness(&self, record: &Record) -> Option<Count> {
        let store = self.report.remarks;
        let value = record.hotness.filter(|_| self.hottest_remark > 0)?;
        let mark = store
            .get_args(record)
            .iter()
            .find(|&&id| Some(store[id].key) == self.inexact_key);
        Some(Count::new(value, mark))
    }

    pub fn has_remark_list(&self) -> bool {
        self.report.profile.is_none() || !self.report.remarks.records.is_empty()
    }

    pub fn remark_list_name(&self) -> &'static str {
        if self.report.profile.is_some() {
            "remarks.html"
        } else {
            "index.html"
        }
    }

    /// A page's text if there is any, and what the reader must be told about it.
    pub fn load_source(&self, page: &SourcePage) -> (Option<SourceText>, Option<String>) {
        let text = match &page.origin {
            Origin::Profile(file) => SourceText::load_from(
                file,
                self.options.source_dir.as_deref().unwrap_or(Path::new("")),
            ),
            Origin::Found(path) => SourceText::load(&SourceFile {
                path: path.clone(),
                directory: PathBuf::new(),
                content_hash: 0,
            }),
            Origin::Absent(reason) => return (None, Some(format!("{}: {reason}", page.path))),
        };
        let warning = text.warning();
        (Some(text), warning)
    }
}

impl<'a> SourcePage<'a> {
    fn new(path: &Path, id: PageId, origin: Origin<'a>) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let safe = |c: char| {
            if c.is_ascii_alphanumeric() || c == '.' {
                c
            } else {
                '_'
            }
        };
        let stem: String = name
            .trim_start_matches('.')
            .chars()
            .take(80)
            .map(safe)
            .collect();
        let path = path.to_string_lossy().into_owned();
        // The hash keeps a link good from run to run. Only a profile can hold one path twice.
        let twin = if matches!(origin, Origin::Profile(_)) {
            id as u64
        } else {
            0
        };
        let href = format!(
            "{stem}_{:016x}.html",
            xxh3_64(path.as_bytes()).wrapping_add(twin)
        );
        Self {
            path,
            href,
            remarks: Vec::new(),
            counts: FileCounts::default(),
            origin,
        }
    }
}

/// clang calls one header `./a.h` here and `a.h` there.
fn without_dots(path: &Path) -> PathBuf {
    path.components()
        .filter(|&component| component != Component::CurDir)
        .collect()
}

fn locate_source(path: &Path, options: &Options) -> Origin<'static> {
    let directories = (options.source_dir.iter().map(PathBuf::as_path))
        .chain([Path::new("")])
        .chain(options.fallback_dirs.iter().map(PathBuf::as_path));
    let plausible = |file: &PathBuf| {
        file.metadata()
            .is_ok_and(|file| file.is_file() && (1..=MAX_SOURCE_BYTES).contains(&file.len()))
    };
    let Some(found) = directories
        .map(|directory| directory.join(path))
        .chain(options.source_dir.iter().flat_map(|directory| {
            let suffixes = crate::listing::list_path_suffixes(path).into_iter();
            suffixes.map(|suffix| directory.join(suffix))
        }))
        .find(plausible)
    else {
        return Origin::Absent("cannot find the source; name its directory with -s");
    };
    // A `#line` can make a remark name any file, such as a private key, and reports get published.
    let real = found.canonicalize().unwrap_or_default();
    let named_directory = options
        .source_dir
        .as_ref()
        .and_then(|directory| directory.canonicalize().ok());
    if Language::of(&real).is_some()
        || named_directory.is_some_and(|directory| real.starts_with(directory))
    {
        Origin::Found(found)
    } else {
        Origin::Absent(
            "not shown, since it is not named like a source file; to show it, name its directory with -s",
        )
    }
}
