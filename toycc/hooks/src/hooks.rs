//! The list of plugins, and the calls by which a compiler runs their serial hooks.

use std::any::Any;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context as _, bail};
use cranelift_module::Module;

use crate::derive::Deriver;
use crate::erased::{AnyPlugin, Erased};
use crate::function::PendingFunction;
use crate::heap::{self, HeapSnapshot, Scope};
use crate::source::SourceProgram;
use crate::timeline;
use crate::validate::validate_program;
use crate::{
    AbandonedFrame, Argument, Console, CountUse, Flag, FlagParser, FunctionEnd, FunctionInfo,
    FunctionStart, HostDescription, Link, ModuleDescription, ModuleEnd, ModuleKind, ModuleStart,
    Needs, Outcome, Plugin, Result, Run, SourceAnnotation, SourceMap, Span, Warnings,
};

/// The plugins of one compilation.
#[derive(Default)]
pub struct Hooks {
    pub(crate) plugins: Vec<Registered>,
    pub(crate) deriver: Deriver,
    warnings: Warnings,
    /// How many functions [`Hooks::compile`] has taken.
    pub(crate) detached_functions: u32,
}

/// A phase that has begun; see [`Hooks::begin_phase`].
#[must_use]
pub struct OpenPhase {
    span: Span,
    heap: Option<HeapSnapshot>,
}

pub(crate) struct Registered {
    pub plugin: Box<AnyPlugin>,
    pub needs: Needs,
}

impl Registered {
    fn refresh_needs(&mut self) {
        self.needs = self.plugin.needs();
        if self.needs.contains(Needs::MEMORY) {
            heap::start_counting();
        }
    }
}

fn iter_active_plugins(
    plugins: &mut [Registered],
) -> impl DoubleEndedIterator<Item = &mut AnyPlugin> {
    plugins
        .iter_mut()
        .filter(|entry| !entry.needs.is_empty())
        .map(|entry| &mut *entry.plugin)
}

impl Hooks {
    /// No plugins.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a plugin. Hooks are called in the order that plugins were added. A plugin that declares
    /// flags replaces an earlier one of its type.
    pub fn with<P: Plugin>(mut self, plugin: P) -> Self {
        if !plugin.flags().is_empty() {
            self.plugins
                .retain(|entry| !(&*entry.plugin as &dyn Any).is::<Erased<P>>());
        }
        let mut entry = Registered {
            plugin: Box::new(Erased(plugin)),
            needs: Needs::empty(),
        };
        entry.refresh_needs();
        self.plugins.push(entry);
        self
    }

    /// Sets the callback that maps the compiler's `SourceLoc`s to its source.
    pub fn with_source_map(mut self, source_map: impl SourceMap) -> Self {
        self.set_source_map(source_map);
        self
    }

    /// As [`with_source_map`](Self::with_source_map), for the functions that are compiled from now on.
    pub fn set_source_map(&mut self, source_map: impl SourceMap) {
        self.deriver = Deriver::new(source_map);
    }

    /// Adds a warning to those that [`report`](Self::report) shows.
    pub fn warn(&mut self, message: impl Into<String>) {
        self.warnings.warn(message);
    }

    /// The first plugin of this type.
    pub fn plugin<P: Plugin>(&self) -> Option<&P> {
        let mut plugins = self.plugins.iter().map(|entry| &*entry.plugin as &dyn Any);
        plugins
            .find_map(|plugin| plugin.downcast_ref())
            .map(|Erased(plugin)| plugin)
    }

    /// Each plugin's name and flags.
    pub fn flags(&self) -> impl Iterator<Item = (&'static str, &'static [Flag])> {
        self.plugins
            .iter()
            .map(|entry| (entry.plugin.name(), entry.plugin.flags()))
    }

    /// Hands a flag to the plugin that declares it. Set every flag before compiling anything.
    pub fn set_flag(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        let declares =
            |entry: &&mut Registered| entry.plugin.flags().iter().any(|f| f.name == name);
        let entry = self.plugins.iter_mut().find(declares);
        let entry = entry.with_context(|| format!("unknown flag `{name}`"))?;
        entry
            .plugin
            .set_flag(name, value)
            .with_context(|| format!("`{name}`"))?;
        entry.refresh_needs();
        Ok(())
    }

    /// Sets the plugins' flags from words such as `["-dtimings", "-dgranularity", "func"]`.
    pub fn with_flags(mut self, words: impl IntoIterator<Item: Into<OsString>>) -> Result<Self> {
        let parser = FlagParser::new(self.flags().flat_map(|(_, flags)| flags).copied())?;
        for argument in parser.parse(words)? {
            match argument {
                Argument::Flag(name, value) => self.set_os_flag(name, value)?,
                Argument::Operand(word) => bail!("`{}` is not a flag", word.display()),
                Argument::Rest(_) => bail!("`--` is not a flag"),
            }
        }
        Ok(self)
    }

    /// As [`set_flag`](Self::set_flag), for a value straight from a [`FlagParser`].
    pub fn set_os_flag(&mut self, name: &str, value: Option<OsString>) -> Result<()> {
        let text = value.as_ref().map(|value| {
            value
                .to_str()
                .with_context(|| format!("`{name}`: `{}` is not UTF-8", value.display()))
        });
        self.set_flag(name, text.transpose()?)
    }

    /// What all the plugins together need.
    pub fn needs(&self) -> Needs {
        self.plugins.iter().map(|entry| entry.needs).collect()
    }

    /// Runs a phase of the compiler, which gets a row in the timing tree.
    pub fn phase<T, E>(
        &mut self,
        name: &str,
        work: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        let phase = self.begin_phase(name);
        let result = work(self);
        self.end_phase(phase, Outcome::of(&result));
        result
    }

    /// The first half of [`phase`](Self::phase), for a compiler that shares its hooks meanwhile.
    pub fn begin_phase(&mut self, name: &str) -> OpenPhase {
        iter_active_plugins(&mut self.plugins).for_each(|plugin| plugin.before_phase(name));
        let (span, heap) = Span::begin(name.to_owned().into(), 0, 0, Scope::Process);
        OpenPhase { span, heap }
    }

    /// Ends `phase`, which must be the innermost.
    pub fn end_phase(&mut self, mut phase: OpenPhase, outcome: Outcome) {
        phase.span.end(phase.heap);
        iter_active_plugins(&mut self.plugins)
            .rev()
            .for_each(|plugin| plugin.after_phase(&phase.span, outcome));
    }

    /// Tells plugins that a trap or a host error has unwound `frames`, innermost first.
    pub fn after_trap(&self, frames: &[AbandonedFrame]) {
        for entry in &self.plugins {
            if entry.needs.contains(Needs::TRAPS) {
                entry.plugin.after_trap(frames);
            }
        }
    }

    /// Lets plugins add counts to a checked program, and says what to do with them.
    pub fn annotate_source(&mut self, program: &mut SourceProgram) -> Result<CountUse> {
        if !self.needs().is_empty() {
            validate_program(program)?;
        }
        let warnings = &mut self.warnings;
        let mut source = SourceAnnotation {
            program,
            count_use: CountUse::Annotate,
            warnings,
        };
        iter_active_plugins(&mut self.plugins)
            .try_for_each(|plugin| plugin.annotate_source(&mut source))?;
        Ok(source.count_use)
    }

    /// Lets plugins add to a link.
    pub fn link(&mut self, link: &mut Link) -> Result<()> {
        self.plugins
            .iter_mut()
            .try_for_each(|entry| entry.plugin.link(link))
    }

    /// Shows the warnings that plugins have given since the last call.
    pub fn show_warnings(&mut self, console: &mut Console) -> io::Result<()> {
        let label = if console.colour {
            "\x1b[1;33mwarning\x1b[0m"
        } else {
            "warning"
        };
        self.warnings
            .0
            .drain(..)
            .try_for_each(|text| writeln!(console.err, "{label}: {text}"))
    }

    /// Shows waiting warnings, and lets plugins report.
    pub fn report(&mut self, console: &mut Console) -> Result<()> {
        self.show_warnings(console)?;
        iter_active_plugins(&mut self.plugins).try_for_each(|plugin| plugin.report(console))
    }

    /// [`report`](Self::report) on standard output and standard error. Files that plugins write
    /// take their names from `output`.
    pub fn report_to_stdio(&mut self, output: impl AsRef<Path>) -> Result<()> {
        with_stdio(output.as_ref(), |console| self.report(console))
    }

    /// Tells plugins that the program has run.
    pub fn after_run(&mut self, run: &Run, console: &mut Console) -> Result<()> {
        self.plugins
            .iter_mut()
            .try_for_each(|entry| entry.plugin.after_run(run, console))
    }

    pub(crate) fn begin_module(
        &mut self,
        module: &mut dyn Module,
        kind: ModuleKind,
        description: &ModuleDescription,
        host: Option<&HostDescription>,
    ) -> Result<()> {
        self.deriver.clear_file_hashes();
        let mut start = ModuleStart {
            module,
            kind,
            description,
            host,
            warnings: &mut self.warnings,
        };
        iter_active_plugins(&mut self.plugins)
            .try_for_each(|plugin| plugin.begin_module(&mut start))?;
        self.plugins.iter_mut().for_each(Registered::refresh_needs);
        Ok(())
    }

    pub(crate) fn begin_function(
        &mut self,
        module: &mut dyn Module,
        function: FunctionInfo,
        program: Option<&SourceProgram>,
    ) -> Result<PendingFunction> {
        let mut start = FunctionStart {
            module,
            function: &function,
            program,
        };
        let create_state = |entry: &mut Registered| match entry.needs.is_empty() {
            true => Ok(None),
            false => entry.plugin.begin_function(&mut start),
        };
        let states = self.plugins.iter_mut().map(create_state);
        let states = states.collect::<Result<_>>()?;
        Ok(PendingFunction::new(function, states, self.needs()))
    }

    /// `program` is the front end's own tables.
    pub(crate) fn end_function(
        &mut self,
        module: &mut dyn Module,
        pending: PendingFunction,
        program: Option<&SourceProgram>,
        outcome: Outcome,
    ) -> Result<()> {
        let mut end = FunctionEnd {
            module,
            function: &pending.function,
            program: pending.derived_program.as_ref().or(program),
            outcome,
            spans: &pending.spans,
            counters: &pending.counters.values,
            remarks: &pending.remarks.list,
            warnings: &mut self.warnings,
        };
        let states = self.plugins.iter_mut().zip(pending.states);
        states
            .filter(|(_, state)| state.is_some())
            .try_for_each(|(entry, state)| entry.plugin.end_function(state, &mut end))?;
        timeline::recycle_spans(pending.spans);
        Ok(())
    }

    pub(crate) fn end_module(
        &mut self,
        product: Option<&mut cranelift_object::ObjectProduct>,
        program: Option<&SourceProgram>,
    ) -> Result<()> {
        let mut end = ModuleEnd {
            product,
            program,
            warnings: &mut self.warnings,
        };
        iter_active_plugins(&mut self.plugins).try_for_each(|plugin| plugin.end_module(&mut end))
    }
}

/// Runs `work` with a buffered [`Console`] on standard output and standard error.
pub fn with_stdio<T>(output: &Path, work: impl FnOnce(&mut Console) -> Result<T>) -> Result<T> {
    #[cfg(not(feature = "colour"))]
    let colour = false;
    #[cfg(feature = "colour")]
    let colour = anstream::AutoStream::choice(&io::stderr()) != anstream::ColorChoice::Never;
    let mut out = io::BufWriter::new(UntilClosed(io::stdout().lock()));
    let mut err = io::BufWriter::new(UntilClosed(io::stderr().lock()));
    let result = work(&mut Console {
        out: &mut out,
        err: &mut err,
        colour,
        output,
    });
    err.flush()?;
    out.flush().context("cannot write to standard output")?;
    result
}

/// Drops what is written to a closed pipe: `toycc -dtimings | head` must still write its files.
struct UntilClosed<W>(W);

fn unless_closed<T>(result: io::Result<T>, otherwise: T) -> io::Result<T> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(otherwise),
        result => result,
    }
}

impl<W: Write> Write for UntilClosed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(self.0.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(self.0.flush(), ())
    }
}
