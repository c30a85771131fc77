//! From the bytes of a profile to its [`Profile`].

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use indexmap::IndexMap;
use indexmap::map::Entry;
use toyprof_format::solve::{SourceCounts, solve_profile};
use toyprof_format::{self as format, Counts, Header, MAGIC, ModulePlan, ProfileFile};

use super::{
    Edge, FormatError, Function, Inexact, Node, Place, Profile, SourceFile, costs, load_contexts,
    paths,
};

impl Profile {
    /// Reads the profile at `path`. An error names the file.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let mut bytes = Vec::new();
        read_profile_bytes(path, &mut bytes)
            .and_then(|()| Ok(Self::parse(&bytes)?))
            .with_context(|| path.display().to_string())
    }

    /// Reads the sum of `inputs`, as [`merge_profiles`](super::merge_profiles) takes them.
    pub fn load_all(inputs: &[PathBuf]) -> anyhow::Result<Self> {
        let sum = super::merge_profiles(inputs, Path::new(""))?;
        let names =
            || Vec::from_iter(inputs.iter().map(|path| path.display().to_string())).join(", ");
        Self::parse(&sum).with_context(names)
    }

    /// Reads a profile from its bytes.
    pub fn parse(bytes: &[u8]) -> Result<Self, FormatError> {
        let file = ProfileFile::parse(bytes)?;
        Self::from_counts(
            file.build_id,
            ModulePlan::decode_all(file.plans)?,
            &Counts::decode(file.counts)?,
        )
    }

    /// Solves `counts` for a program of these modules.
    pub fn from_counts(
        build_id: u64,
        plans: Vec<ModulePlan>,
        counts: &Counts,
    ) -> Result<Self, FormatError> {
        let solved = solve_profile(&plans, counts)?;
        let mut expanded = load_contexts::expand_contexts(&plans, &counts.contexts)?;
        let mut program = Program::default();
        let mut indices: Vec<Vec<u32>> = Vec::new();
        let mut routes = paths::Routes::default();
        for (plan, solved) in plans.into_iter().zip(solved) {
            let files = program.add_files(&plan);
            let module_routes = paths::of_module(&plan, &solved.paths);
            let sources = plan.sources.into_iter().zip(solved.sources);
            let add = |(source, counts)| {
                program.add_function(build_function(source, &counts, &files)) as u32
            };
            let own: Vec<u32> = sources.map(add).collect();
            routes.add(module_routes, &own);
            indices.push(own);
        }
        let mut functions: Vec<_> = program.functions.into_values().collect();
        expanded.renumber_functions(&indices.concat(), &mut functions);
        Ok(Self {
            build_id,
            runs: counts.runs,
            files: program.files.into_values().collect(),
            paths: routes.finish(),
            contexts: expanded.contexts,
            events: costs::event_costs(counts, &indices, functions.len())?,
            functions,
        })
    }
}

/// Reads a profile into `bytes`, or just the start of a file that is plainly something else.
pub(super) fn read_profile_bytes(path: &Path, bytes: &mut Vec<u8>) -> anyhow::Result<()> {
    bytes.clear();
    let mut file = File::open(path)?;
    anyhow::ensure!(
        !file.metadata()?.is_dir(),
        "this is a directory; `toyprof merge` adds up the profiles in one"
    );
    (&file).take(Header::BYTES as u64).read_to_end(bytes)?;
    if bytes.starts_with(&MAGIC) || super::objects::is_binary(bytes) {
        file.read_to_end(bytes)?;
    }
    Ok(())
}

/// The files and functions of all modules, each once.
#[derive(Default)]
struct Program {
    /// By canonical path and content hash. Each keeps its first spelling.
    files: IndexMap<(PathBuf, u64), SourceFile>,
    /// By name, place, hash, and how many functions before it have those but another graph.
    functions: IndexMap<(String, Place, u64, u32), Function>,
}

impl Program {
    /// Returns the program's index for each of the module's files.
    fn add_files(&mut self, plan: &ModulePlan) -> Vec<u32> {
        let path = |bytes: &Vec<u8>| PathBuf::from(OsString::from_vec(bytes.clone()));
        let add = |file: &format::SourceFile| {
            let file = SourceFile {
                path: path(&file.path),
                directory: path(&plan.directory),
                content_hash: file.content_hash,
            };
            let entry = self.files.entry((file.resolve_path(), file.content_hash));
            let index = entry.index();
            entry.or_insert(file);
            index as u32
        };
        plan.files.iter().map(add).collect()
    }

    /// Returns the function's index.
    fn add_function(&mut self, function: Function) -> usize {
        let mut key = (function.name.clone(), function.place, function.hash, 0);
        while self
            .functions
            .get(&key)
            .is_some_and(|earlier| !same_graph(earlier, &function))
        {
            key.3 += 1;
        }
        let entry = self.functions.entry(key);
        let index = entry.index();
        match entry {
            Entry::Vacant(entry) => drop(entry.insert(function)),
            Entry::Occupied(entry) => add_copy(entry.into_mut(), &function),
        }
        index
    }
}

fn build_function(
    source: format::SourceFunction,
    counts: &SourceCounts,
    files: &[u32],
) -> Function {
    let renumber = |place: &mut Place| place.file = files[place.file as usize];
    let mut edge_counts = counts.edges.iter();
    let node = |(mut node, &count): (format::SourceNode, &u64)| {
        node.statements
            .iter_mut()
            .chain(node.end.place_mut())
            .for_each(renumber);
        let edges = node
            .successors
            .iter()
            .zip(&mut edge_counts)
            .map(|(&to, &count)| Edge { to, count });
        Node {
            count,
            edges: edges.collect(),
            statements: node.statements,
            end: node.end,
        }
    };
    let mut place = source.place;
    renumber(&mut place);
    let mut derivation = source.derivation;
    for scope in derivation
        .iter_mut()
        .flat_map(|found| &mut found.inlined_scopes)
    {
        renumber(&mut scope.call);
    }
    Function {
        name: source.name,
        place,
        end_line: source.end_line,
        hash: source.hash,
        inexact: counts.inexact,
        derivation,
        skips: counts.skips.clone(),
        nodes: source
            .nodes
            .into_iter()
            .zip(&counts.nodes)
            .map(node)
            .collect(),
    }
}

fn same_graph(one: &Function, other: &Function) -> bool {
    let same_node = |(one, other): (&Node, &Node)| {
        one.statements.len() == other.statements.len()
            && one
                .edges
                .iter()
                .map(|edge| edge.to)
                .eq(other.edges.iter().map(|edge| edge.to))
    };
    one.nodes.len() == other.nodes.len() && one.nodes.iter().zip(&other.nodes).all(same_node)
}

fn add_copy(sum: &mut Function, copy: &Function) {
    let mut inexact = sum.inexact.max(copy.inexact);
    let mut add = |sum: &mut u64, count: u64| {
        if sum.checked_add(count).is_none() {
            inexact = Some(Inexact::Saturated);
        }
        *sum = sum.saturating_add(count);
    };
    for (sum, node) in sum.nodes.iter_mut().zip(&copy.nodes) {
        add(&mut sum.count, node.count);
        sum.edges
            .iter_mut()
            .zip(&node.edges)
            .for_each(|(sum, edge)| add(&mut sum.count, edge.count));
    }
    sum.inexact = inexact;
    sum.skips.extend(&copy.skips);
    sum.skips.sort_by_key(|skip| skip.node);
}
