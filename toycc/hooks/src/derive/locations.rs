//! Interns the files and the inlined instances that a source map gives for one function.

use std::path::Path;
use std::sync::Arc;

use cranelift_codegen::ir::{Function, SourceLoc};
use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::Deriver;
use crate::source::{
    Derivation, FileId, Instance, InstanceId, Location, NodeCopy, NodeEnd, NodeId, Origins, Place,
    Reach, SourceFile, SourceFunction, SourceFunctionId, SourceNode, SourceProgram,
};
use crate::source_map::IR_FILE_NAME;
use crate::{FunctionInfo, InlinedFrame, SourceLocation};

/// The tables of one function, apart from its flow graph.
pub struct LocationTable<'a> {
    pub origins: Origins,
    pub derivation: Derivation,
    /// The location of the function itself.
    pub definition: Location,
    deriver: &'a Deriver,
    function: &'a FunctionInfo,
    files: PrimaryMap<FileId, SourceFile>,
    /// Keyed by bytes, since hashing a `Path` parses it.
    file_ids: FxHashMap<Box<[u8]>, FileId>,
    /// The last path that was interned. Most lookups are for the same allocation.
    last_file: Option<(Arc<Path>, FileId)>,
    /// The name of each inlined instance, in order.
    inlined_names: Vec<Arc<str>>,
    instance_ids: FxHashMap<(InstanceId, Place, Arc<str>), InstanceId>,
    /// The last lookup. Neighbouring instructions mostly share their `SourceLoc`.
    last_lookup: (SourceLoc, Option<Location>),
}

impl<'a> LocationTable<'a> {
    pub fn new(deriver: &'a Deriver, function: &'a FunctionInfo, func: &Function) -> Self {
        let mut table = Self {
            origins: Origins::default(),
            derivation: Derivation::default(),
            definition: Location {
                place: Place {
                    file: FileId::from_u32(0),
                    line: 0,
                    column: 0,
                },
                instance: InstanceId::ROOT,
            },
            deriver,
            function,
            files: PrimaryMap::new(),
            file_ids: FxHashMap::default(),
            last_file: None,
            inlined_names: Vec::new(),
            instance_ids: FxHashMap::default(),
            last_lookup: (SourceLoc::default(), None),
        };
        table.origins.instances.push(Instance {
            function: SourceFunctionId::DERIVED,
            inlined_at: None,
        });
        table.definition.place = table.locate_definition(func);
        table
    }

    /// The location of `srcloc`; `None` if its line is unknown.
    pub fn locate_srcloc(&mut self, srcloc: SourceLoc) -> Option<Location> {
        if srcloc == self.last_lookup.0 {
            return self.last_lookup.1;
        }
        if srcloc.is_default() {
            return None;
        }
        let location = match self.derivation.locations.get(&srcloc) {
            Some(&location) => location,
            None => {
                let found = self.deriver.source_map.locate(self.function, srcloc);
                let found = found.filter(|found| found.line != 0);
                let location = found.map(|found| self.intern_location(&found));
                self.derivation.locations.insert(srcloc, location);
                location
            }
        };
        self.last_lookup = (srcloc, location);
        location
    }

    /// The place of a branch or a call that has no line.
    pub fn get_unknown_place(&self) -> Place {
        Place {
            line: 0,
            column: 0,
            ..self.definition.place
        }
    }

    /// Completes the tables with the function's flow graph and the hash of its code.
    pub fn finish(
        mut self,
        nodes: PrimaryMap<NodeId, SourceNode>,
        hash: u64,
    ) -> (SourceProgram, Origins) {
        let place = self.definition.place;
        let own_lines = (self.derivation.locations.values().flatten())
            .filter(|found| found.instance == InstanceId::ROOT && found.place.file == place.file)
            .map(|found| found.place.line);
        let mut functions = PrimaryMap::new();
        functions.push(SourceFunction {
            name: self.function.name.clone(),
            place,
            end_line: own_lines.fold(place.line, u32::max),
            hash,
            reach: Reach::Anywhere,
            nodes,
            counts: None,
        });
        for name in &self.inlined_names {
            functions.push(describe_inlined_function(name, self.get_unknown_place()));
        }
        self.origins.derivation = Some(Box::new(self.derivation));
        let program = SourceProgram {
            files: self.files,
            functions,
        };
        (program, self.origins)
    }

    fn locate_definition(&mut self, func: &Function) -> Place {
        if let Some(found) = self.deriver.source_map.locate_definition(self.function) {
            return self.intern_place(&found.file, found.line, found.column);
        }
        let mut insts = (func.layout.blocks()).flat_map(|block| func.layout.block_insts(block));
        let Some(mut location) = insts.find_map(|inst| self.locate_srcloc(func.srcloc(inst)))
        else {
            return self.intern_place(&Path::new(IR_FILE_NAME).into(), 0, 0);
        };
        while let Some(call) = self.origins.instances[location.instance].inlined_at {
            location = Location {
                place: self.derivation.call_places[&location.instance],
                instance: call.instance,
            };
        }
        location.place
    }

    fn intern_location(&mut self, location: &SourceLocation) -> Location {
        let mut instance = InstanceId::ROOT;
        for frame in location.inlined_at.iter().rev() {
            instance = self.intern_instance(instance, frame);
        }
        Location {
            place: self.intern_place(&location.file, location.line, location.column),
            instance,
        }
    }

    fn intern_instance(&mut self, parent: InstanceId, frame: &InlinedFrame) -> InstanceId {
        let call_place = self.intern_place(&frame.file, frame.line, frame.column);
        let key = (parent, call_place, frame.callee.clone());
        *self.instance_ids.entry(key).or_insert_with(|| {
            self.inlined_names.push(frame.callee.clone());
            let instance = self.origins.instances.push(Instance {
                function: SourceFunctionId::from_u32(self.inlined_names.len() as u32),
                inlined_at: Some(NodeCopy {
                    instance: parent,
                    node: NodeId::ENTRY,
                }),
            });
            self.derivation.call_places.insert(instance, call_place);
            instance
        })
    }

    fn intern_place(&mut self, path: &Arc<Path>, line: u32, column: u32) -> Place {
        Place {
            file: self.intern_file(path),
            line,
            column,
        }
    }

    fn intern_file(&mut self, path: &Arc<Path>) -> FileId {
        if let Some((last_path, id)) = &self.last_file
            && Arc::ptr_eq(last_path, path)
        {
            return *id;
        }
        let bytes = path.as_os_str().as_encoded_bytes();
        let id = self.file_ids.get(bytes).copied().unwrap_or_else(|| {
            let id = self.files.push(SourceFile {
                path: path.to_path_buf(),
                content_hash: self.deriver.get_file_hash(path),
            });
            self.file_ids.insert(bytes.into(), id);
            id
        });
        self.last_file = Some((path.clone(), id));
        id
    }
}

/// A function of which only the name is known.
fn describe_inlined_function(name: &str, place: Place) -> SourceFunction {
    let node = SourceNode {
        statements: smallvec![place],
        end: NodeEnd::Return,
        successors: smallvec![],
    };
    SourceFunction {
        name: name.to_owned(),
        place,
        end_line: place.line,
        hash: 0,
        reach: Reach::Anywhere,
        nodes: PrimaryMap::from_iter([node]),
        counts: None,
    }
}
