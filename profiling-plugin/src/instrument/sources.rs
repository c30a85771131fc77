//! Builds a module's plan: converts source tables to the profile format, and collects the plans of
//! the functions.

use std::path::Path;

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;
use toycc_hooks::source::{
    Callee, FileId, Instance, InstanceId, NodeCopy, NodeEnd, NodeId, Origins, Place, SourceFile,
    SourceFunction, SourceFunctionId, SourceNode, SourceProgram,
};
use toyprof_format as format;

pub const ENTRY: NodeCopy = NodeCopy {
    instance: InstanceId::ROOT,
    node: NodeId::ENTRY,
};

pub fn convert_node_copy(copy: NodeCopy) -> format::NodeCopy {
    format::NodeCopy {
        instance: copy.instance.as_u32(),
        node: copy.node.as_u32(),
    }
}

/// The instances of a function whose source has the index `source_index` in the plan.
pub fn convert_instances(origins: &Origins, source_index: u32) -> Vec<format::Instance> {
    if origins.derivation.is_some() {
        // The other instances of derived tables have no flow graph.
        return vec![format::Instance {
            source: source_index,
            inlined_at: None,
        }];
    }
    let instance = |instance: &Instance| format::Instance {
        source: instance.function.as_u32(),
        inlined_at: instance.inlined_at.map(convert_node_copy),
    };
    origins.instances.values().map(instance).collect()
}

/// The plan of one module, while its functions are compiled.
pub struct PlanBuilder {
    /// What has been added since the last [`flush_into`](Self::flush_into).
    pending: format::ModulePlan,
    file_indices: FxHashMap<Vec<u8>, u32>,
    file_count: u32,
    /// How many sources have an index, and how many of those have been flushed.
    reserved_source_count: u32,
    flushed_source_count: u32,
}

impl PlanBuilder {
    /// A plan with the files and functions of the front end's own tables, if it has any.
    pub fn new(program: Option<&SourceProgram>) -> Self {
        let mut builder = Self {
            pending: format::ModulePlan::default(),
            file_indices: FxHashMap::default(),
            file_count: 0,
            reserved_source_count: 0,
            flushed_source_count: 0,
        };
        // Without it, reports still find the source from the directory that they run in.
        let directory = std::env::current_dir().unwrap_or_default();
        builder.pending.directory = directory.into_os_string().into_encoded_bytes();
        if let Some(program) = program {
            for file in program.files.values() {
                builder.append_file(file);
            }
            let functions = program.functions.values();
            builder.pending.sources = functions
                .map(|source| convert_function(source, program))
                .collect();
            builder.reserved_source_count = program.functions.len() as u32;
        }
        builder
    }

    /// The index of the source of the next function whose tables are derived. Functions end in the
    /// order that they begin, and each fills its index then.
    pub fn reserve_source(&mut self) -> u32 {
        self.reserved_source_count += 1;
        self.reserved_source_count - 1
    }

    /// Fills `index` with `source`, whose places refer to the files of `program`.
    pub fn set_derived_source(
        &mut self,
        index: u32,
        mut source: format::SourceFunction,
        program: &SourceProgram,
    ) {
        let files = program.files.values();
        let indices: PrimaryMap<FileId, u32> = files.map(|file| self.intern_file(file)).collect();
        let renumber =
            |place: &mut format::Place| place.file = indices[FileId::from_u32(place.file)];
        renumber(&mut source.place);
        for scope in (source.derivation.iter_mut()).flat_map(|found| &mut found.inlined_scopes) {
            renumber(&mut scope.call);
        }
        for node in &mut source.nodes {
            let places = node.statements.iter_mut().chain(node.end.place_mut());
            places.for_each(renumber);
        }
        self.fill_source(index, source);
    }

    /// Fills `index`, if it is still empty, for the function `name` that failed to compile.
    pub fn name_source(&mut self, index: u32, name: &str) {
        let place = format::Place {
            file: self.intern_file(&SourceFile {
                path: Path::new("<ir>").into(),
                content_hash: 0,
            }),
            line: 0,
            column: 0,
        };
        let node = format::SourceNode {
            statements: vec![place],
            end: format::NodeEnd::Return,
            successors: Vec::new(),
        };
        let source = format::SourceFunction {
            name: name.to_owned(),
            place,
            end_line: 0,
            hash: 0,
            derivation: None,
            nodes: vec![node],
        };
        self.fill_source(index, source);
    }

    pub fn add_function(&mut self, function: format::FunctionPlan) {
        self.pending.functions.push(function);
    }

    /// Moves what has been added since the last call to the end of `plan`.
    pub fn flush_into(&mut self, plan: &mut format::ModulePlan) {
        self.flushed_source_count += self.pending.sources.len() as u32;
        plan.directory.append(&mut self.pending.directory);
        plan.files.append(&mut self.pending.files);
        plan.sources.append(&mut self.pending.sources);
        plan.functions.append(&mut self.pending.functions);
    }

    /// The whole plan of a module that has never been flushed.
    pub fn finish(self) -> format::ModulePlan {
        self.pending
    }

    fn fill_source(&mut self, index: u32, source: format::SourceFunction) {
        let filled_count = self.flushed_source_count + self.pending.sources.len() as u32;
        debug_assert!(
            index <= filled_count,
            "functions end in the order they begin"
        );
        if index == filled_count {
            self.pending.sources.push(source);
        }
    }

    fn intern_file(&mut self, file: &SourceFile) -> u32 {
        let known = self
            .file_indices
            .get(file.path.as_os_str().as_encoded_bytes());
        known.copied().unwrap_or_else(|| self.append_file(file))
    }

    fn append_file(&mut self, file: &SourceFile) -> u32 {
        let path = file.path.as_os_str().as_encoded_bytes().to_vec();
        self.file_indices.insert(path.clone(), self.file_count);
        self.pending.files.push(format::SourceFile {
            path,
            content_hash: file.content_hash,
        });
        self.file_count += 1;
        self.file_count - 1
    }
}

/// The source of the function that `program` and `origins` were derived from; `None` if they are a
/// front end's own.
pub fn convert_derived_function(
    program: &SourceProgram,
    origins: &Origins,
) -> Option<format::SourceFunction> {
    let derivation = origins.derivation.as_ref()?;
    let mut source = convert_function(&program.functions[SourceFunctionId::DERIVED], program);
    let converted = source.derivation.insert(format::Derivation::default());
    for (id, instance) in origins.instances.iter() {
        if let Some(call) = instance.inlined_at {
            converted.inlined_scopes.push(format::InlinedScope {
                callee: program.functions[instance.function].name.clone(),
                parent: call.instance.as_u32(),
                call: convert_place(&derivation.call_places[&id]),
            });
        }
    }
    if !converted.inlined_scopes.is_empty() {
        let instances = derivation.statement_instances.values().flatten();
        converted.statement_scopes = instances.map(|id| id.as_u32()).collect();
    }
    Some(source)
}

fn convert_place(place: &Place) -> format::Place {
    format::Place {
        file: place.file.as_u32(),
        line: place.line,
        column: place.column,
    }
}

fn convert_function(function: &SourceFunction, program: &SourceProgram) -> format::SourceFunction {
    let name = |callee: &Callee| match callee {
        Callee::Defined(id) => Some(program.functions[*id].name.clone()),
        Callee::Imported(name) => Some(name.clone()),
        Callee::Indirect => None,
    };
    let node = |node: &SourceNode| format::SourceNode {
        statements: node.statements.iter().map(convert_place).collect(),
        end: match &node.end {
            NodeEnd::Jump => format::NodeEnd::Jump,
            NodeEnd::Branch { place: at } => format::NodeEnd::Branch {
                place: convert_place(at),
            },
            NodeEnd::Switch { place: at, labels } => format::NodeEnd::Switch {
                place: convert_place(at),
                labels: labels.clone(),
            },
            NodeEnd::Call { place: at, callee } => format::NodeEnd::Call {
                place: convert_place(at),
                callee: name(callee),
            },
            NodeEnd::Return => format::NodeEnd::Return,
        },
        successors: node.successors.iter().map(|to| to.as_u32()).collect(),
    };
    format::SourceFunction {
        name: function.name.clone(),
        place: convert_place(&function.place),
        end_line: function.end_line,
        hash: function.hash,
        derivation: None,
        nodes: function.nodes.values().map(node).collect(),
    }
}
