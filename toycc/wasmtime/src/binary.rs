//! Reads what the plugins need to know of a module or a component before it is compiled: its
//! functions, who can call each, and its debug sections.
//!
//! The functions of all core modules are numbered together, imported ones included.

use std::ops::Range;

use anyhow::Result;
use cranelift_entity::PrimaryMap;
use cranelift_module::FuncId;
use toycc_hooks::HostedFunction;
use toycc_hooks::source::Reach;
use wasmparser::{
    CompositeInnerType, ConstExpr, ElementItems, Encoding, ExternalKind, FunctionBody, KnownCustom,
    Name, Operator, Parser, Payload, TableInit, TypeRef, ValType,
};

/// Whether `bytes` start as a component does, and not as a core module.
pub fn is_component(bytes: &[u8]) -> bool {
    Parser::is_component(bytes)
}

/// A module or a component.
#[derive(Default)]
pub struct Binary {
    /// In the order of Wasmtime's static module indices.
    pub modules: Vec<CoreModule>,
    /// A function has an empty name until [`name_functions`](Self::name_functions).
    pub functions: PrimaryMap<FuncId, HostedFunction>,
    /// The defined functions, in the order of their offsets.
    pub bodies: Vec<Body>,
    pub has_exceptions: bool,
    export_names: Vec<(FuncId, String)>,
}

/// The code of a defined function.
pub struct Body {
    pub function: FuncId,
    /// An index into [`Binary::modules`].
    pub module: usize,
    pub range: Range<usize>,
    /// The offset of the first operator, which follows the declarations of locals.
    pub first_operator: usize,
}

#[derive(Default)]
pub struct CoreModule {
    pub first_function: u32,
    pub imported_function_count: u32,
    defined_function_count: u32,
    body_count: u32,
    /// The contents of the code section, from which DWARF addresses count.
    pub code_range: Range<usize>,
    /// Each `.debug_*` section's name and contents.
    pub debug_sections: Vec<(String, Range<usize>)>,
    /// Whether a function reference can pass between the module and its host.
    pub shares_references: bool,
    has_indirect_tail_calls: bool,
    has_tail_calls_to_imports: bool,
}

impl CoreModule {
    /// Whether a call to a defined function can return straight from the host.
    pub fn may_tail_call_host(&self) -> bool {
        self.has_tail_calls_to_imports || self.has_indirect_tail_calls && self.shares_references
    }

    /// The defined function at `index` among the module's defined functions.
    pub fn get_defined_function(&self, index: u32) -> Option<FuncId> {
        (index < self.defined_function_count)
            .then(|| FuncId::from_u32(self.first_function + self.imported_function_count + index))
    }
}

impl Binary {
    /// Fails if `bytes` are malformed. Wasmtime validates the rest.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut binary = Self::default();
        let mut is_in_module = false;
        for payload in Parser::new(0).parse_all(bytes) {
            match payload? {
                Payload::Version { encoding, .. } => {
                    is_in_module = encoding == Encoding::Module;
                    if is_in_module {
                        binary.modules.push(CoreModule {
                            first_function: binary.functions.len() as u32,
                            ..CoreModule::default()
                        });
                    }
                }
                Payload::End(_) if is_in_module => {
                    is_in_module = false;
                    binary.finish_module();
                }
                payload if is_in_module => binary.read_section(payload)?,
                _ => {}
            }
        }
        Ok(binary)
    }

    /// The defined function whose code holds `offset`.
    pub fn find_body(&self, offset: usize) -> Option<&Body> {
        let index = self.bodies.partition_point(|body| body.range.end <= offset);
        self.bodies
            .get(index)
            .filter(|body| body.range.start <= offset)
    }

    /// Names the functions that the name section does not: by `find_debug_name`, by an export, or
    /// by the index. Then demangles all names.
    pub fn name_functions(&mut self, find_debug_name: impl Fn(&Body) -> Option<String>) {
        for body in &self.bodies {
            let name = &mut self.functions[body.function].name;
            if name.is_empty() {
                *name = find_debug_name(body).unwrap_or_default();
            }
        }
        for (id, export_name) in self.export_names.drain(..) {
            if self.functions[id].name.is_empty() {
                self.functions[id].name = export_name;
            }
        }
        for (id, function) in self.functions.iter_mut() {
            if function.name.is_empty() {
                let count =
                    (self.modules).partition_point(|module| module.first_function <= id.as_u32());
                let index = id.as_u32() - self.modules[count - 1].first_function;
                function.name = format!("wasm[{}]::function[{index}]", count - 1);
            }
            function.name =
                addr2line::demangle_auto(function.name.as_str().into(), None).into_owned();
        }
    }

    fn get_module(&mut self) -> &mut CoreModule {
        self.modules.last_mut().expect("a module has begun")
    }

    /// The function at `index` in the current module, if the index is valid.
    fn find_function(&mut self, index: u32) -> Option<FuncId> {
        let id = self.get_module().first_function.checked_add(index)?;
        ((id as usize) < self.functions.len()).then(|| FuncId::from_u32(id))
    }

    fn add_function(&mut self, is_imported: bool) {
        self.functions.push(HostedFunction {
            name: String::new(),
            is_imported,
            reach: Reach::Local,
            is_entry_point: false,
            callees: Vec::new(),
        });
    }

    fn read_section(&mut self, payload: Payload) -> Result<()> {
        match payload {
            Payload::TypeSection(groups) => {
                for group in groups {
                    for subtype in group?.types() {
                        self.get_module().shares_references |= match &subtype.composite_type.inner {
                            CompositeInnerType::Func(signature) => (signature.params().iter())
                                .chain(signature.results())
                                .any(ValType::is_reference_type),
                            _ => true,
                        };
                    }
                }
            }
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    match import?.ty {
                        TypeRef::Func(_) | TypeRef::FuncExact(_) => {
                            self.get_module().imported_function_count += 1;
                            self.add_function(true);
                        }
                        TypeRef::Table(_) => self.get_module().shares_references = true,
                        TypeRef::Global(global) => {
                            self.get_module().shares_references |=
                                global.content_type.is_reference_type();
                        }
                        TypeRef::Tag(_) => self.has_exceptions = true,
                        TypeRef::Memory(_) => {}
                    }
                }
            }
            Payload::FunctionSection(type_indices) => {
                for type_index in type_indices {
                    type_index?;
                    self.get_module().defined_function_count += 1;
                    self.add_function(false);
                }
            }
            Payload::TagSection(_) => self.has_exceptions = true,
            Payload::TableSection(tables) => {
                for table in tables {
                    if let TableInit::Expr(expression) = table?.init {
                        self.read_constant(&expression)?;
                    }
                }
            }
            Payload::GlobalSection(globals) => {
                for global in globals {
                    let global = global?;
                    self.get_module().shares_references |=
                        global.ty.content_type.is_reference_type();
                    self.read_constant(&global.init_expr)?;
                }
            }
            Payload::ExportSection(exports) => {
                for export in exports {
                    let export = export?;
                    match export.kind {
                        ExternalKind::Func | ExternalKind::FuncExact => {
                            let id = self.mark_entry_point(export.index);
                            self.export_names
                                .extend(id.map(|id| (id, export.name.to_owned())));
                        }
                        ExternalKind::Table => self.get_module().shares_references = true,
                        _ => {}
                    }
                }
            }
            Payload::StartSection { func, .. } => _ = self.mark_entry_point(func),
            Payload::ElementSection(segments) => {
                for segment in segments {
                    match segment?.items {
                        ElementItems::Functions(indices) => {
                            for index in indices {
                                self.mark_referenced(index?);
                            }
                        }
                        ElementItems::Expressions(_, expressions) => {
                            for expression in expressions {
                                self.read_constant(&expression?)?;
                            }
                        }
                    }
                }
            }
            Payload::CodeSectionStart { range, .. } => self.get_module().code_range = range,
            Payload::CodeSectionEntry(body) => self.read_body(&body)?,
            Payload::CustomSection(section) => match section.as_known() {
                // As in Wasmtime, a malformed name section only loses its names.
                KnownCustom::Name(subsections) => {
                    for subsection in subsections.into_iter().map_while(Result::ok) {
                        if let Name::Function(names) = subsection {
                            for naming in names.into_iter().map_while(Result::ok) {
                                if let Some(id) = self.find_function(naming.index) {
                                    self.functions[id].name = naming.name.to_owned();
                                }
                            }
                        }
                    }
                }
                _ if section.name().starts_with(".debug_") => {
                    let range = section.data_offset()..section.range().end;
                    self.get_module()
                        .debug_sections
                        .push((section.name().to_owned(), range));
                }
                _ => {}
            },
            _ => {}
        }
        Ok(())
    }

    fn read_constant(&mut self, expression: &ConstExpr) -> Result<()> {
        for operator in expression.get_operators_reader() {
            if let Operator::RefFunc { function_index } = operator? {
                self.mark_referenced(function_index);
            }
        }
        Ok(())
    }

    fn read_body(&mut self, body: &FunctionBody) -> Result<()> {
        let module = self.get_module();
        let function = module.get_defined_function(module.body_count);
        module.body_count += 1;
        let Some(function) = function else {
            return Ok(());
        };
        let operators = body.get_operators_reader()?;
        self.bodies.push(Body {
            function,
            module: self.modules.len() - 1,
            range: body.range(),
            first_operator: operators.original_position(),
        });
        let mut callees = Vec::new();
        for operator in operators {
            match operator? {
                Operator::Call { function_index } => {
                    callees.extend(self.find_function(function_index))
                }
                Operator::ReturnCall { function_index } => {
                    callees.extend(self.find_function(function_index));
                    let module = self.get_module();
                    module.has_tail_calls_to_imports |=
                        function_index < module.imported_function_count;
                }
                Operator::ReturnCallIndirect { .. } | Operator::ReturnCallRef { .. } => {
                    self.get_module().has_indirect_tail_calls = true;
                }
                Operator::RefFunc { function_index } => self.mark_referenced(function_index),
                // `catch_all` needs no tag.
                Operator::TryTable { .. } | Operator::ThrowRef => self.has_exceptions = true,
                _ => {}
            }
        }
        self.functions[function].callees = callees;
        Ok(())
    }

    fn mark_entry_point(&mut self, index: u32) -> Option<FuncId> {
        let id = self.find_function(index)?;
        let function = &mut self.functions[id];
        function.is_entry_point = true;
        if function.reach == Reach::Local {
            function.reach = Reach::Exported;
        }
        Some(id)
    }

    fn mark_referenced(&mut self, index: u32) {
        if let Some(id) = self.find_function(index) {
            self.functions[id].reach = Reach::Anywhere;
            self.get_module().shares_references |= self.functions[id].is_imported;
        }
    }

    fn finish_module(&mut self) {
        let module = self.get_module();
        if module.shares_references {
            let first_function = module.first_function as usize;
            for function in self.functions.values_mut().skip(first_function) {
                function.is_entry_point |= function.reach == Reach::Anywhere;
            }
        }
    }
}
