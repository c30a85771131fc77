//! The whole profile as one JSON object. `docs/reports.md` describes its fields.

use std::borrow::Cow;
use std::io::{self, Write};

use indexmap::IndexMap;
use serde::{Serialize, Serializer};

use crate::listing::{FileCounts, edge_label, statements_run};
use crate::profile::{self, Caller, NodeEnd, PathEnd, Profile};
use crate::report::cells;

pub fn write_json(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let files = FileCounts::of(profile);
    let document = Document {
        version: 1,
        build_id: format!("{:016x}", profile.build_id),
        runs: profile.runs,
        exact: profile
            .functions
            .iter()
            .all(|function| function.inexact.is_none()),
        files: Array(
            profile
                .files
                .iter()
                .zip(&files)
                .map(|(source, counts)| convert_file(source, counts)),
        ),
        functions: Array(
            (0..profile.functions.len()).map(|index| convert_function(profile, index)),
        ),
        paths: Array(profile.paths.iter().map(convert_path)),
        contexts: Array(profile.contexts.iter().map(convert_context)),
    };
    // The serialiser's many tiny writes are cheaper into a buffer whose type it knows.
    let mut out = io::BufWriter::new(out);
    serde_json::to_writer(&mut out, &document)?;
    writeln!(out)?;
    out.flush()
}

/// Serialises its items as they are made, so that memory holds one at a time.
struct Array<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Array<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

#[derive(Serialize)]
struct Document<Files, Functions, Paths, Contexts> {
    version: u32,
    build_id: String,
    runs: u64,
    exact: bool,
    files: Files,
    functions: Functions,
    paths: Paths,
    contexts: Contexts,
}

#[derive(Serialize)]
struct File<'a> {
    path: Cow<'a, str>,
    directory: Cow<'a, str>,
    lines: Vec<Line>,
}

#[derive(Serialize)]
struct Line {
    line: u32,
    count: u64,
    exact: bool,
}

fn convert_file<'a>(source: &'a profile::SourceFile, counts: &FileCounts) -> File<'a> {
    let lines = counts.lines.iter().map(|line| Line {
        line: line.place.line,
        count: line.count,
        exact: line.inexact.is_none(),
    });
    File {
        path: source.path.to_string_lossy(),
        directory: source.directory.to_string_lossy(),
        lines: lines.collect(),
    }
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    file: Cow<'a, str>,
    line: u32,
    end_line: u32,
    calls: u64,
    statements_run: u64,
    inexact: Option<&'static str>,
    events: IndexMap<&'a str, u64>,
    blocks: Vec<Block<'a>>,
}

fn convert_function(profile: &Profile, index: usize) -> Function<'_> {
    let function = &profile.functions[index];
    Function {
        name: &function.name,
        file: cells::get_path(profile, function.place),
        line: function.place.line,
        end_line: function.end_line,
        calls: function.calls(),
        statements_run: statements_run(function),
        inexact: function.inexact.map(|inexact| inexact.reason()),
        events: profile
            .events
            .iter()
            .map(|costs| (&*costs.event, costs.own[index]))
            .collect(),
        blocks: function.nodes.iter().map(convert_block).collect(),
    }
}

#[derive(Serialize)]
struct Block<'a> {
    count: u64,
    statements: Vec<Place>,
    end: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    end_place: Option<Place>,
    #[serde(skip_serializing_if = "Option::is_none")]
    callee: Option<&'a str>,
    edges: Vec<Edge<'a>>,
}

#[derive(Serialize)]
struct Place {
    line: u32,
    column: u32,
}

#[derive(Serialize)]
struct Edge<'a> {
    to: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<&'a str>,
    count: u64,
    probability: Option<f64>,
}

fn convert_block(node: &profile::Node) -> Block<'_> {
    let place = |place: &profile::Place| Place {
        line: place.line,
        column: place.column,
    };
    let (end, end_place, callee) = match &node.end {
        NodeEnd::Jump => ("jump", None, None),
        NodeEnd::Branch { place } => ("branch", Some(place), None),
        NodeEnd::Switch { place, .. } => ("switch", Some(place), None),
        NodeEnd::Call { place, callee } => ("call", Some(place), callee.as_deref()),
        NodeEnd::Return => ("return", None, None),
    };
    let edges = node
        .edges
        .iter()
        .zip(super::compute_probabilities(node))
        .enumerate();
    let edges = edges.map(|(position, (edge, probability))| Edge {
        to: edge.to,
        label: edge_label(node, position),
        count: edge.count,
        probability,
    });
    Block {
        count: node.count,
        statements: node.statements.iter().map(place).collect(),
        end,
        end_place: end_place.map(place),
        callee,
        edges: edges.collect(),
    }
}

#[derive(Serialize)]
struct Path<'a> {
    function: u32,
    blocks: &'a [u32],
    end: &'static str,
    next_block: Option<u32>,
    count: u64,
}

fn convert_path(route: &profile::CountedRoute) -> Path<'_> {
    let (end, next_block) = match route.end {
        PathEnd::Returns => ("return", None),
        PathEnd::Repeats(next) => ("loop", next),
        PathEnd::Cut(next) => ("cut", next),
        PathEnd::InCall => ("call", None),
        PathEnd::Unfinished => ("unfinished", None),
    };
    Path {
        function: route.function,
        blocks: &route.nodes,
        end,
        next_block,
        count: route.count,
    }
}

#[derive(Serialize)]
struct Context<'a> {
    function: u32,
    reached: &'static str,
    caller: Option<u32>,
    caller_block: Option<u32>,
    counts: &'a [u64],
}

fn convert_context(context: &profile::Context) -> Context<'_> {
    Context {
        function: context.function,
        reached: match context.caller {
            Caller::Outside => "outside",
            Caller::Call(_) => "call",
            Caller::Inlined(_) => "inlined",
            Caller::Folded => "folded",
        },
        caller: context.caller.site().map(|site| site.context),
        caller_block: context.caller.site().map(|site| site.node),
        counts: &context.counts,
    }
}
