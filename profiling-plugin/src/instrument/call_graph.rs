//! What holds across the functions of a module, worked out from the source before any is compiled.
//! Inlining only shortens chains of calls, so it all stays true of the compiled functions.

use cranelift_entity::SecondaryMap;
use cranelift_module::{FuncId, Linkage, ModuleDeclarations};
use rustc_hash::FxHashSet;
use toycc_hooks::source::{
    Callee, NodeEnd, Reach, SourceFunction, SourceFunctionId, SourceProgram,
};
use toycc_hooks::{Extent, HostDescription};

use super::libc;

pub struct CallGraph {
    /// Whether the runtime sees every way in which a frame can be abandoned.
    is_closed: bool,
    has_one_thread: bool,
    /// For a function with no callers but the direct ones here, its place in an order that has
    /// callers first wherever there is no cycle.
    ranks: SecondaryMap<SourceFunctionId, Option<u32>>,
    may_leave: SecondaryMap<SourceFunctionId, bool>,
}

fn iter_callees(function: &SourceFunction) -> impl Iterator<Item = &Callee> {
    function.nodes.values().filter_map(|node| match &node.end {
        NodeEnd::Call { callee, .. } => Some(callee),
        _ => None,
    })
}

fn defined_callees(function: &SourceFunction) -> impl Iterator<Item = SourceFunctionId> {
    iter_callees(function).filter_map(|callee| match callee {
        Callee::Defined(id) => Some(*id),
        _ => None,
    })
}

impl CallGraph {
    pub fn new(program: &SourceProgram, declarations: &ModuleDeclarations, extent: Extent) -> Self {
        // A function that is only called through a pointer is imported too.
        let declared = declarations
            .get_functions()
            .filter(|(_, function)| function.linkage == Linkage::Import);
        let called = program
            .functions
            .values()
            .flat_map(iter_callees)
            .filter_map(|callee| match callee {
                Callee::Imported(name) => Some(name.as_str()),
                _ => None,
            });
        let imports: FxHashSet<&str> = declared
            .filter_map(|(_, function)| function.name.as_deref())
            .chain(called)
            .collect();
        let is_closed =
            extent == Extent::WholeProgram && !imports.iter().any(|name| libc::may_escape(name));
        let has_one_thread = is_closed && !imports.iter().any(|name| libc::starts_thread(name));
        let mut graph = Self {
            is_closed,
            has_one_thread,
            ranks: SecondaryMap::new(),
            may_leave: SecondaryMap::new(),
        };
        for (rank, id) in (0..).zip(
            post_order(program.functions.len(), |id| {
                defined_callees(&program.functions[id])
            })
            .into_iter()
            .rev(),
        ) {
            let function = &program.functions[id];
            let is_private = match function.reach {
                Reach::Local => true,
                Reach::Exported => is_closed && !libc::may_call_replacement(&function.name),
                Reach::Anywhere => false,
            };
            graph.ranks[id] = is_private.then_some(rank);
        }
        if !is_closed {
            graph.find_leavers(program);
        }
        graph
    }

    /// The graph of a hosted module, in which `sources` gives each defined function's index.
    pub fn for_host(
        host: &HostDescription,
        sources: &SecondaryMap<FuncId, Option<SourceFunctionId>>,
    ) -> Self {
        let defined: Vec<_> = (host.functions.values())
            .filter(|function| !function.is_imported)
            .collect();
        let get_function = |id: SourceFunctionId| defined[id.as_u32() as usize];
        let list_callees = |id| {
            get_function(id)
                .callees
                .iter()
                .filter_map(|&id| sources[id])
        };
        let mut ranks = SecondaryMap::new();
        for (rank, id) in (0..).zip(post_order(defined.len(), list_callees).into_iter().rev()) {
            ranks[id] = (get_function(id).reach == Reach::Local).then_some(rank);
        }
        Self {
            is_closed: !host.has_exceptions,
            has_one_thread: false,
            ranks,
            may_leave: SecondaryMap::with_default(host.has_exceptions),
        }
    }

    fn find_leavers(&mut self, program: &SourceProgram) {
        let mut callers = SecondaryMap::<_, Vec<_>>::new();
        let mut found = Vec::new();
        for (id, function) in program.functions.iter() {
            defined_callees(function).for_each(|callee| callers[callee].push(id));
            if iter_callees(function).any(|callee| self.may_leave(callee)) {
                found.push(id);
            }
        }
        while let Some(id) = found.pop() {
            if !std::mem::replace(&mut self.may_leave[id], true) {
                found.append(&mut callers[id]);
            }
        }
    }

    /// Whether a call may abandon its frame without the runtime seeing it.
    pub fn may_leave(&self, callee: &Callee) -> bool {
        !self.is_closed
            && match callee {
                Callee::Defined(id) => self.may_leave[*id],
                Callee::Imported(name) => !libc::always_returns(name),
                Callee::Indirect => true,
            }
    }

    pub fn has_one_thread(&self) -> bool {
        self.has_one_thread
    }

    pub fn get_rank(&self, function: SourceFunctionId) -> Option<u32> {
        self.ranks[function]
    }
}

fn post_order<I: Iterator<Item = SourceFunctionId>>(
    function_count: usize,
    list_callees: impl Fn(SourceFunctionId) -> I,
) -> Vec<SourceFunctionId> {
    let (mut order, mut seen) = (Vec::new(), SecondaryMap::<_, bool>::new());
    let mut visit = |id| (!std::mem::replace(&mut seen[id], true)).then(|| (id, list_callees(id)));
    // In C a caller tends to follow its callees, so the last function is likely to be a root.
    for root in (0..function_count as u32)
        .rev()
        .map(SourceFunctionId::from_u32)
    {
        let mut stack = Vec::from_iter(visit(root));
        while let Some((id, callees)) = stack.last_mut() {
            match callees.next() {
                Some(callee) => stack.extend(visit(callee)),
                None => {
                    order.push(*id);
                    stack.pop();
                }
            }
        }
    }
    order
}
