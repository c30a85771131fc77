//! `-fprofile-use` and `-fprofile-annotate`: gives each source function the counts that a profile
//! has for it, for the front end and for every other plugin to read.
//!
//! A function is matched by its name and the hash of its code, so moving it or editing another
//! loses nothing.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use toycc_hooks::source::{MeasuredCounts, SourceFunction, SourceFunctionId, SourceProgram};
use toycc_hooks::{
    Console, CountUse, Flag, FunctionEnd, ModuleEnd, ModuleStart, Needs, Plugin, Result,
    SourceAnnotation, Warnings,
};
use toyprof_data::profile::{Function, Profile, resolve_path};

/// A module gets at most this many warnings about single functions.
const MAX_FUNCTION_WARNINGS: usize = 20;

#[derive(Default)]
pub struct ProfileUse {
    /// Read once, however many modules there are.
    input: Option<InputProfile>,
    /// Whether the front end has had its own tables annotated.
    has_annotated_source: bool,
    /// Whether a function without such tables was compiled since the last warnings.
    has_derived_function: bool,
    /// The matches that have not been reported yet.
    summary: MatchSummary,
}

struct InputProfile {
    path: PathBuf,
    count_use: CountUse,
    profile: Profile,
    /// The canonical path of each of the profile's files.
    resolved_paths: Vec<PathBuf>,
    /// Indices into the profile's functions.
    functions_by_name: FxHashMap<String, Vec<usize>>,
}

/// How one function matched the profile.
pub struct FunctionMatch {
    is_name_found: bool,
    warning: Option<String>,
}

/// How the functions of a module matched the profile.
#[derive(Default)]
struct MatchSummary {
    is_any_name_found: bool,
    warnings: Vec<String>,
}

impl MatchSummary {
    fn add_match(&mut self, found: FunctionMatch) {
        self.is_any_name_found |= found.is_name_found;
        self.warnings.extend(found.warning);
    }

    fn into_warnings(mut self) -> Vec<String> {
        if !self.is_any_name_found && !self.warnings.is_empty() {
            let message = "the profile has none of these functions; is it of another program?";
            return vec![message.to_owned()];
        }
        if self.warnings.len() > MAX_FUNCTION_WARNINGS {
            let omitted_count = self.warnings.drain(MAX_FUNCTION_WARNINGS..).count();
            self.warnings.push(format!(
                "and {omitted_count} more functions are missing, changed or inexact"
            ));
        }
        self.warnings
    }
}

impl InputProfile {
    fn load(path: PathBuf, count_use: CountUse) -> Result<Self> {
        let profile = Profile::load(&path)?;
        let mut functions_by_name = FxHashMap::<String, Vec<usize>>::default();
        for (index, function) in profile.functions.iter().enumerate() {
            let indices = functions_by_name.entry(function.name.clone()).or_default();
            indices.push(index);
        }
        Ok(Self {
            path,
            count_use,
            resolved_paths: profile
                .files
                .iter()
                .map(|file| file.resolve_path())
                .collect(),
            profile,
            functions_by_name,
        })
    }

    /// Gives the function `id` of `program` its counts, if the profile has them.
    fn apply_counts(&self, program: &mut SourceProgram, id: SourceFunctionId) -> FunctionMatch {
        let function = &mut program.functions[id];
        let name = &function.name;
        let Some(indices) = self.functions_by_name.get(name) else {
            return FunctionMatch {
                is_name_found: false,
                warning: Some(format!(
                    "`{name}` is not in this profile; run the program again"
                )),
            };
        };
        let file = &program.files[function.place.file].path;
        let namesakes = indices.iter().map(|&index| &self.profile.functions[index]);
        let unchanged = namesakes.filter(|profiled| is_same_code(function, profiled));
        // Static functions of different files may have one name and one body.
        let resolved = if indices.len() > 1 {
            resolve_path(file)
        } else {
            PathBuf::new()
        };
        let best = unchanged.rev().max_by_key(|profiled| {
            count_common_suffix(
                &resolved,
                &self.resolved_paths[profiled.place.file as usize],
            )
        });
        let warning = match best {
            Some(profiled) => (profiled.inexact)
                .map(|inexact| format!("the counts of `{name}` are inexact: {}", inexact.reason())),
            None => Some(format!(
                "`{name}` has changed since this profile was taken; run the program again"
            )),
        };
        function.counts = best.map(|profiled| convert_counts(function, profiled));
        FunctionMatch {
            is_name_found: true,
            warning,
        }
    }
}

impl ProfileUse {
    /// Takes the warnings about the matches so far.
    fn take_warnings(&mut self) -> impl Iterator<Item = String> {
        let path = self
            .input
            .as_ref()
            .map_or(Path::new(""), |input| &input.path);
        let mut messages = std::mem::take(&mut self.summary).into_warnings();
        let optimizes =
            (self.input.as_ref()).is_some_and(|input| input.count_use == CountUse::Optimize);
        if std::mem::take(&mut self.has_derived_function) && optimizes {
            messages.push("this compiler has no profile-guided optimisation, so -fprofile-use acts as -fprofile-annotate".to_owned());
        }
        (messages.into_iter()).map(move |message| format!("{}: {message}", path.display()))
    }

    fn flush_warnings(&mut self, warnings: &mut Warnings) {
        self.take_warnings()
            .for_each(|message| warnings.warn(message));
    }
}

const FLAGS: &[Flag] = &[
    Flag::joined(
        "-fprofile-annotate",
        "FILE",
        "Weigh counters and remarks by a profile; the code is unchanged",
    ),
    Flag::joined("-fprofile-use", "FILE", "The same, and optimise with it"),
];

impl Plugin for ProfileUse {
    type State = Option<FunctionMatch>;

    fn name(&self) -> &'static str {
        "profile-use"
    }

    fn flags(&self) -> &'static [Flag] {
        FLAGS
    }

    fn set_flag(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        let count_use = if name == "-fprofile-use" {
            CountUse::Optimize
        } else {
            CountUse::Annotate
        };
        let path = PathBuf::from(value.unwrap_or_default());
        self.input = Some(InputProfile::load(path, count_use)?);
        Ok(())
    }

    fn needs(&self) -> Needs {
        if self.input.is_some() {
            Needs::SERIAL_HOOKS
        } else {
            Needs::empty()
        }
    }

    fn annotate_source(&mut self, source: &mut SourceAnnotation) -> Result<()> {
        let Some(input) = &self.input else {
            return Ok(());
        };
        source.count_use = input.count_use;
        for id in source.program.functions.keys() {
            self.summary
                .add_match(input.apply_counts(source.program, id));
        }
        self.has_annotated_source = true;
        self.flush_warnings(source.warnings);
        Ok(())
    }

    fn begin_module(&mut self, start: &mut ModuleStart) -> Result<()> {
        if start.description.program.is_some() && !self.has_annotated_source {
            start.warnings.warn(
                "the profile has no effect, since the compiler has its own source tables \
                 and did not pass them to `Hooks::annotate_source`",
            );
        }
        Ok(())
    }

    fn annotate_function(&self, found: &mut Self::State, program: &mut SourceProgram) {
        *found = (self.input.as_ref())
            .map(|input| input.apply_counts(program, SourceFunctionId::DERIVED));
    }

    fn end_function(&mut self, found: Self::State, _: &mut FunctionEnd) -> Result<()> {
        if let Some(found) = found {
            self.summary.add_match(found);
            self.has_derived_function = true;
        }
        Ok(())
    }

    fn end_module(&mut self, end: &mut ModuleEnd) -> Result<()> {
        self.flush_warnings(end.warnings);
        Ok(())
    }

    fn report(&mut self, console: &mut Console) -> Result<()> {
        // A JIT reports without ending its module.
        for message in self.take_warnings() {
            writeln!(console.err, "warning: {message}")?;
        }
        Ok(())
    }
}

/// The graphs are compared too, so that not even a forged hash gives counts that do not fit.
fn is_same_code(function: &SourceFunction, profiled: &Function) -> bool {
    function.hash == profiled.hash
        && function.nodes.len() == profiled.nodes.len()
        && function
            .nodes
            .values()
            .zip(&profiled.nodes)
            .all(|(node, profiled)| {
                node.successors
                    .iter()
                    .map(|to| to.as_u32())
                    .eq(profiled.edges.iter().map(|edge| edge.to))
            })
}

/// How many components two paths have in common at their ends.
fn count_common_suffix(one: &Path, other: &Path) -> usize {
    one.iter()
        .rev()
        .zip(other.iter().rev())
        .take_while(|(one, other)| one == other)
        .count()
}

fn convert_counts(function: &SourceFunction, profiled: &Function) -> MeasuredCounts {
    let mut counts = MeasuredCounts {
        inexact: profiled.inexact.is_some(),
        ..MeasuredCounts::default()
    };
    for (id, node) in function.nodes.keys().zip(&profiled.nodes) {
        counts.nodes[id] = node.count;
        counts.edges[id] = node.edges.iter().map(|edge| edge.count).collect();
    }
    counts
}
