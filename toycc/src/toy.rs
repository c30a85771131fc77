//! The pipeline from Toy source files to an object.

use std::path::{Path, PathBuf};

use toycc_hooks::{CountUse, Extent, Hooks, ModuleDescription, Needs, Result};
use toycc_lang::{Frontend, Header};

use crate::backend::{Backend, create_module};
use crate::options::Options;
use crate::source_map::ToySourceMap;

/// Compiles the files as one module, which ends up in `output`.
pub fn compile_sources(
    sources: &[PathBuf],
    extent: Extent,
    output: &Path,
    options: &Options,
    backend: &Backend,
    hooks: &mut Hooks,
) -> Result<Vec<u8>> {
    let headers: Vec<_> = toycc_profiling::HEADERS
        .iter()
        .map(|&(name, text)| Header { name, text })
        .collect();
    let mut frontend = Frontend::new(options.target, &headers);
    for path in sources {
        hooks.phase(&file_phase(path), |hooks| {
            let tokens = hooks.phase("lex", |_| frontend.lex_file(path))?;
            hooks.phase("parse", |_| frontend.parse(tokens))
        })?;
    }
    let phase = if let [only] = sources {
        file_phase(only)
    } else {
        "module".to_owned()
    };
    hooks.phase(&phase, |hooks| {
        let mut program = hooks.phase("resolve", |_| frontend.resolve())?;
        let count_use = hooks.phase("annotate", |hooks| match options.discards_tables {
            true => Ok(CountUse::Annotate),
            false => hooks.annotate_source(program.source_mut()),
        })?;
        let choices = get_front_end_options(options, extent, count_use, hooks.needs());
        let plan = hooks.phase("inline", |_| anyhow::Ok(program.plan_inlining(choices)))?;
        let mut module = create_module(backend.isa.clone(), &sources[0])?;
        let lowering = hooks.phase("declare", |_| plan.declare_symbols(&mut module))?;

        let functions = lowering.functions();
        let mut description = ModuleDescription {
            program: Some(program.source()),
            functions: functions
                .iter()
                .map(|&(source, id)| (source, Some(id)))
                .collect(),
            frameless: lowering.stubs(),
            extent,
            output: Some(output),
        };
        let source_map = options.discards_tables.then(ToySourceMap::default);
        if let Some(source_map) = &source_map {
            hooks.set_source_map(source_map.clone());
            description.program = None;
            description.functions.clear();
        }
        let ids: Vec<_> = functions.iter().map(|&(_, id)| id).collect();
        let (object, failures) =
            backend.compile_module(module, &description, &ids, hooks, |translation| {
                let built = lowering.build_function(functions[translation.index].0);
                *translation.func = built.function;
                if let Some(source_map) = &source_map {
                    let id = ids[translation.index];
                    source_map.add_function(id, program.source(), &built.origins);
                    // Toy's remarks refer to its tables.
                    return Ok(());
                }
                translation.origins = Some(built.origins);
                for remark in built.remarks {
                    translation.remarks.emit(|| remark);
                }
                Ok(())
            })?;
        let Some(failure) = failures.into_iter().next() else {
            return Ok(object);
        };
        let place = program.source().functions[functions[failure.index].0].place;
        let path = program.source().files[place.file].path.display();
        Err(failure.error.context(format!(
            "{path}:{}: cannot compile `{}`",
            place.line, failure.name
        )))
    })
}

/// The name of a file's row in the timing tree.
pub fn file_phase(path: &Path) -> String {
    format!("file={}", path.display())
}

fn get_front_end_options(
    options: &Options,
    extent: Extent,
    count_use: CountUse,
    needs: Needs,
) -> toycc_lang::Options {
    toycc_lang::Options {
        optimize: options.optimize,
        use_counts: count_use == CountUse::Optimize,
        whole_program: extent == Extent::WholeProgram,
        keep_edges: needs.contains(Needs::SOURCE_EDGES),
        label_variables: needs.contains(Needs::VARIABLES),
        remarks: needs.contains(Needs::REMARKS),
    }
}
