//! Checks a front end's own source tables against the rules of [`source`](crate::source), before
//! any plugin relies on them. Each error names the function and the broken rule.

use anyhow::{Context, bail, ensure};
use cranelift_codegen::ir::{ExternalName, Function, Inst, InstructionData};
use cranelift_entity::SecondaryMap;
use cranelift_module::FuncId;
use rustc_hash::FxHashSet;

use crate::derive::CalleeResolver;
use crate::source::{
    BlockOrigin, Callee, InstanceId, NodeCopy, NodeEnd, NodeId, Origins, Place, Reach,
    SourceFunction, SourceFunctionId, SourceNode, SourceProgram,
};
use crate::{FunctionInfo, Result};

/// The source function of each function of a module that has one.
pub(crate) type FunctionSources = SecondaryMap<FuncId, Option<SourceFunctionId>>;

/// A node with more successors has them looked up in a set.
const MAX_SCANNED_SUCCESSORS: usize = 16;

fn describe_failure(name: &str) -> String {
    format!("the source tables of `{name}` are invalid")
}

pub(crate) fn validate_program(program: &SourceProgram) -> Result<()> {
    program.functions.values().try_for_each(|function| {
        validate_function(program, function).with_context(|| describe_failure(&function.name))
    })
}

fn validate_place(program: &SourceProgram, place: Place) -> Result<()> {
    ensure!(
        program.files.is_valid(place.file),
        "{} is not in the program",
        place.file
    );
    Ok(())
}

fn validate_function(program: &SourceProgram, function: &SourceFunction) -> Result<()> {
    validate_place(program, function.place)?;
    ensure!(!function.nodes.is_empty(), "it has no entry node");
    // For each node, the last node that has an edge to it, and how many do.
    let mut predecessors = vec![(None, 0_u32); function.nodes.len()];
    for (id, node) in function.nodes.iter() {
        validate_node(program, node).with_context(|| id.to_string())?;
        for &successor in &node.successors {
            ensure!(
                successor != NodeId::ENTRY,
                "{id} has an edge to the entry node"
            );
            let (last, count) =
                (predecessors.get_mut(successor.as_u32() as usize)).with_context(|| {
                    format!("{id} has the successor {successor}, which does not exist")
                })?;
            ensure!(
                last.replace(id) != Some(id),
                "{id} lists the successor {successor} twice"
            );
            *count += 1;
        }
    }
    for (id, node) in function.nodes.iter() {
        ensure!(
            !matches!(node.end, NodeEnd::Call { .. })
                || predecessors[node.successors[0].as_u32() as usize].1 == 1,
            "the successor of the call in {id} has another predecessor"
        );
    }
    Ok(())
}

fn validate_node(program: &SourceProgram, node: &SourceNode) -> Result<()> {
    let (place, expected_count) = match &node.end {
        NodeEnd::Jump => (None, 1),
        NodeEnd::Branch { place } => (Some(place), 2),
        NodeEnd::Switch { place, labels } => (Some(place), labels.len()),
        NodeEnd::Call { place, callee } => {
            if let Callee::Defined(id) = callee {
                ensure!(
                    program.functions.is_valid(*id),
                    "it calls {id}, which does not exist"
                );
            }
            (Some(place), 1)
        }
        NodeEnd::Return => (None, 0),
    };
    let actual_count = node.successors.len();
    ensure!(
        actual_count == expected_count,
        "it has {actual_count} successors, and its end needs {expected_count}"
    );
    (node.statements.iter().chain(place)).try_for_each(|&place| validate_place(program, place))
}

/// Fails if `function`, which comes without origins, is one that `program` describes.
pub(crate) fn validate_missing_origins(
    program: &SourceProgram,
    function: &FunctionInfo,
) -> Result<()> {
    let has_namesake = || {
        program
            .functions
            .values()
            .any(|source| source.name == function.name)
    };
    if function.source.is_some() || has_namesake() {
        let rule =
            "a function of the program needs its `Origins`; use `define_function_with_origins`";
        return Err(anyhow::anyhow!(rule).context(describe_failure(&function.name)));
    }
    Ok(())
}

/// Checks the origins of one IR function against a valid program.
pub(crate) struct OriginsValidator<'a> {
    pub program: &'a SourceProgram,
    pub sources: &'a FunctionSources,
    pub resolve_callee: CalleeResolver<'a>,
    pub origins: &'a Origins,
    pub func: &'a Function,
}

impl OriginsValidator<'_> {
    /// With `checks_edges`, every edge of the IR must be one of the source graph.
    pub fn validate(&self, function: &FunctionInfo, checks_edges: bool) -> Result<()> {
        let result = self
            .validate_indices(function)
            .and_then(|()| match checks_edges {
                true => self.validate_flow(),
                false => Ok(()),
            });
        result.with_context(|| describe_failure(&function.name))
    }

    fn get_node(&self, copy: NodeCopy) -> Result<&SourceNode> {
        let instance = self.origins.instances.get(copy.instance);
        let function = instance.and_then(|instance| self.program.functions.get(instance.function));
        function
            .and_then(|function| function.nodes.get(copy.node))
            .with_context(|| format!("{} of {} does not exist", copy.node, copy.instance))
    }

    fn validate_indices(&self, function: &FunctionInfo) -> Result<()> {
        let origins = self.origins;
        let source = function
            .source
            .context("`ModuleDescription::functions` does not list it")?;
        let root = origins
            .instances
            .get(InstanceId::ROOT)
            .context("it has no root instance")?;
        ensure!(
            root.function == source && root.inlined_at.is_none(),
            "its root instance must be {source}, and not inlined"
        );
        for (id, instance) in origins.instances.iter().skip(1) {
            let call = instance.inlined_at.filter(|call| call.instance < id);
            let call =
                call.with_context(|| format!("{id} is not inlined into an earlier instance"))?;
            ensure!(
                matches!(self.get_node(call)?.end, NodeEnd::Call { callee: Callee::Defined(callee), .. } if callee == instance.function),
                "{id} replaces {}, which is not a call to {}",
                call.node,
                instance.function
            );
        }
        for location in &origins.locations {
            validate_place(self.program, location.place)?;
            let instance = location.instance;
            ensure!(
                origins.instances.is_valid(instance),
                "a location is in {instance}, which does not exist"
            );
        }
        let mut variables = origins.values.values().flatten();
        ensure!(
            variables.all(|&index| (index as usize) < origins.variables.len()),
            "a value belongs to a variable that does not exist"
        );
        for block in self.func.layout.blocks() {
            let origin = origins.blocks[block].with_context(|| format!("{block} has no origin"))?;
            self.get_node(origin.copy())
                .with_context(|| block.to_string())?;
        }
        for (inst, call) in origins
            .calls
            .iter()
            .filter_map(|(inst, call)| Some((inst, (*call)?)))
        {
            ensure!(
                matches!(self.get_node(call)?.end, NodeEnd::Call { .. }),
                "{inst} ends {}, which does not end with a call",
                call.node
            );
        }
        Ok(())
    }

    fn validate_flow(&self) -> Result<()> {
        let layout = &self.func.layout;
        let get_origin =
            |block| self.origins.blocks[block].with_context(|| format!("{block} has no origin"));
        let entry = BlockOrigin::Begins(NodeCopy {
            instance: InstanceId::ROOT,
            node: NodeId::ENTRY,
        });
        ensure!(
            layout
                .entry_block()
                .is_none_or(|block| self.origins.blocks[block] == Some(entry)),
            "the entry block does not begin the entry node"
        );
        let mut wide_edges = FxHashSet::default();
        for block in layout.blocks() {
            let mut current = get_origin(block)?.copy();
            for inst in layout.block_insts(block) {
                let opcode = self.func.dfg.insts[inst].opcode();
                if opcode.is_call() {
                    self.validate_callee(inst)?;
                }
                if let Some(call) = self.origins.calls[inst] {
                    ensure!(
                        opcode.is_call(),
                        "{inst} is listed as a call, and is `{opcode}`"
                    );
                    ensure!(
                        call == current,
                        "{inst} ends {}, but runs in {}",
                        call.node,
                        current.node
                    );
                    if !opcode.is_terminator() {
                        current.node = self.get_node(call)?.successors[0];
                    }
                }
            }
            for target in self.func.block_successors(block) {
                let is_source_edge = match get_origin(target)? {
                    BlockOrigin::Continues(next) => next == current,
                    BlockOrigin::Begins(next) => {
                        self.is_source_edge(current, next, &mut wide_edges)?
                    }
                };
                ensure!(
                    is_source_edge,
                    "the edge from {block} to {target} is not one of the source graph"
                );
            }
        }
        Ok(())
    }

    /// Whether `next` may begin after `current`. `wide_edges` caches the edges of wide switches.
    fn is_source_edge(
        &self,
        mut current: NodeCopy,
        next: NodeCopy,
        wide_edges: &mut FxHashSet<(NodeCopy, NodeId)>,
    ) -> Result<bool> {
        if next.node == NodeId::ENTRY {
            return Ok(self.origins.instances[next.instance].inlined_at == Some(current));
        }
        // The return from an inlined call stands for the edge out of that call.
        while current.instance != next.instance {
            match self.origins.instances[current.instance].inlined_at {
                Some(call) => current = call,
                None => return Ok(false),
            }
        }
        let successors = &self.get_node(current)?.successors;
        if successors.len() <= MAX_SCANNED_SUCCESSORS {
            return Ok(successors.contains(&next.node));
        }
        if !wide_edges.contains(&(current, successors[0])) {
            wide_edges.extend(successors.iter().map(|&successor| (current, successor)));
        }
        Ok(wide_edges.contains(&(current, next.node)))
    }

    /// The number of calls of a local function is derived from the calls that the tables show.
    fn validate_callee(&self, call: Inst) -> Result<()> {
        let (InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. }) =
            self.func.dfg.insts[call]
        else {
            return Ok(());
        };
        let ExternalName::User(name) = self.func.dfg.ext_funcs[func_ref].name else {
            return Ok(());
        };
        let id = (self.resolve_callee)(&self.func.params.user_named_funcs()[name]);
        let Some(source) = id.and_then(|(id, _)| self.sources[id]) else {
            return Ok(());
        };
        let shown = self.origins.calls[call]
            .map(|copy| self.get_node(copy))
            .transpose()?;
        let callee = &self.program.functions[source];
        match shown.map(|node| &node.end) {
            Some(NodeEnd::Call {
                callee: Callee::Defined(id),
                ..
            }) if *id == source => Ok(()),
            Some(_) if callee.reach == Reach::Anywhere => Ok(()),
            None if callee.reach != Reach::Local => Ok(()),
            _ => bail!(
                "{call} calls `{}`, and the tables do not show that call",
                callee.name
            ),
        }
    }
}
