//! Builds a [`Body`] node by node. There is always an open node: after a jump it is a fresh one
//! that nothing leads to.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;
use toycc_hooks::source::NodeId;

use super::body::{Action, Address, Body, Call, End, Local, LocalId, Node, Object, Op, OpId};
use super::body::{Switch, Target, Test};
use super::tidy::simplify_graph;
use crate::scalar::Scalar;
use crate::text::files::Position;
use crate::text::token::Name;

/// Registers times nodes, beyond which further locals live on the stack.
const SSA_BUDGET: usize = 1 << 24;

pub struct Builder {
    body: Body,
    current: NodeId,
    /// The first operation of the open node.
    first_op: OpId,
    /// The nodes in the order that they were opened, which is that of the source.
    order: Vec<NodeId>,
    scope: Scope,
    outer_scopes: Vec<Scope>,
    in_statement: bool,
    /// The place given to what is built next.
    pub position: Position,
}

#[derive(Clone, Copy, Default)]
struct Scope {
    /// The first register above the scope's own locals.
    free: u32,
    /// The first above those of its finished inner scopes too. A new local starts here, since a
    /// `goto` can run those scopes again while it is alive.
    untouched: u32,
}

impl Default for Builder {
    fn default() -> Self {
        let mut body = Body::default();
        let current = body.nodes.push(Node::default());
        Self {
            body,
            current,
            first_op: OpId::new(0),
            order: vec![current],
            scope: Scope::default(),
            outer_scopes: Vec::new(),
            in_statement: false,
            position: 0,
        }
    }
}

impl Builder {
    pub fn finish(mut self, closing_brace: Position) -> Body {
        self.position = closing_brace;
        self.close_node(End::Return(None), &[]);
        simplify_graph(&mut self.body.nodes, &self.order);
        let max_registers = (SSA_BUDGET / self.body.nodes.len()) as u32;
        for local in self.body.locals.values_mut() {
            if local.register >= max_registers && local.memory.is_none() {
                local.memory = local.scalar.map(Scalar::bytes);
            }
        }
        self.body.registers = self.body.registers.min(max_registers);
        self.body.ops = self.body.ops.values().copied().collect();
        self.body
    }

    pub fn enter_scope(&mut self) {
        self.outer_scopes.push(self.scope);
        self.scope.untouched = self.scope.free;
    }

    pub fn leave_scope(&mut self) {
        let outer = self.outer_scopes.pop().expect("a scope was entered");
        self.scope = Scope {
            untouched: outer.untouched.max(self.scope.untouched),
            ..outer
        };
    }

    pub fn declare_local(&mut self, name: Name, scalar: Option<Scalar>) -> LocalId {
        let register = self.scope.untouched;
        self.scope = Scope {
            free: register + 1,
            untouched: register + 1,
        };
        self.body.registers = self.body.registers.max(register + 1);
        self.body.locals.push(Local {
            name,
            scalar,
            register,
            memory: None,
            address_taken: false,
        })
    }

    pub fn create_temporary(&mut self, scalar: Option<Scalar>) -> LocalId {
        self.declare_local(Name::default(), scalar)
    }

    pub fn get_local_mut(&mut self, local: LocalId) -> &mut Local {
        &mut self.body.locals[local]
    }

    pub fn keep_in_memory(&mut self, local: LocalId, bytes: u64) {
        self.get_local_mut(local).memory = Some(bytes);
    }

    pub fn forget_local(&mut self, local: LocalId) {
        if let Some(scalar) = self.get_local_mut(local).scalar {
            self.push(Action::Forget(local), scalar);
        }
    }

    pub fn zero_local(&mut self, local: LocalId, bytes: u64) {
        let base = self.push(Action::LocalAddress(local), Scalar::U64);
        let address = Address {
            base,
            offset: 0,
            object: Object::Local(local),
            volatile: false,
        };
        self.push(Action::Zero(address, bytes as u32), Scalar::U64);
    }

    pub fn begin_statement(&mut self, position: Position) {
        self.position = position;
        if !self.in_statement {
            self.body.nodes[self.current].statements.push(position);
        }
    }

    /// Until [`Self::between_statements`], a declaration is part of the statement in hand.
    pub fn within_statement(&mut self) {
        self.in_statement = true;
    }

    pub fn between_statements(&mut self) {
        self.in_statement = false;
    }

    pub fn push(&mut self, mut action: Action, scalar: Scalar) -> OpId {
        action.for_each_operand(|operand| *operand = self.localize_value(*operand));
        self.body.ops.push(Op {
            action,
            scalar,
            position: self.position,
            saved: None,
        })
    }

    /// Makes a value usable in the open node.
    fn localize_value(&mut self, value: OpId) -> OpId {
        if value >= self.first_op {
            return value;
        }
        let Op {
            action,
            scalar,
            saved,
            ..
        } = self.body.ops[value];
        if let Action::Integer(_)
        | Action::Floating(_)
        | Action::LocalAddress(_)
        | Action::SymbolAddress(_) = action
        {
            return self.push(action, scalar);
        }
        let carrier = saved.unwrap_or_else(|| self.create_temporary(Some(scalar)));
        self.body.ops[value].saved = Some(carrier);
        self.push(Action::Read(carrier), scalar)
    }

    pub fn create_node(&mut self) -> NodeId {
        self.body.nodes.push(Node::default())
    }

    pub fn create_nodes<const N: usize>(&mut self) -> [NodeId; N] {
        std::array::from_fn(|_| self.create_node())
    }

    fn close_node(&mut self, end: End, successors: &[NodeId]) {
        let node = &mut self.body.nodes[self.current];
        let code = self.first_op.as_u32()..self.body.ops.len() as u32;
        node.code.extend(Some(code).filter(|code| !code.is_empty()));
        (node.end, node.position, node.successors) = (end, self.position, successors.into());
    }

    fn open_node(&mut self, node: NodeId) {
        (self.current, self.first_op) = (node, self.body.ops.next_key());
        self.order.push(node);
    }

    fn end_node(&mut self, end: End, successors: &[NodeId]) {
        self.close_node(end, successors);
        let unreachable = self.create_node();
        self.open_node(unreachable);
    }

    /// Falls into a node that has no code yet.
    pub fn enter_node(&mut self, node: NodeId) {
        self.close_node(End::Jump, &[node]);
        self.open_node(node);
    }

    pub fn emit_jump(&mut self, target: NodeId) {
        self.end_node(End::Jump, &[target]);
    }

    pub fn emit_branch(&mut self, test: Test, if_true: NodeId, if_false: NodeId) {
        let test = Test {
            left: self.localize_value(test.left),
            right: self.localize_value(test.right),
            ..test
        };
        self.end_node(End::Branch(test), &[if_true, if_false]);
    }

    pub fn emit_return(&mut self, value: Option<OpId>) {
        let value = value.map(|value| self.localize_value(value));
        self.end_node(End::Return(value), &[]);
    }

    pub fn emit_call(&mut self, mut call: Call) {
        for argument in &mut call.arguments {
            *argument = self.localize_value(*argument);
        }
        if let Target::Indirect(pointer) = &mut call.target {
            *pointer = self.localize_value(*pointer);
        }
        let next = self.create_node();
        self.close_node(End::Call(Box::new(call)), &[next]);
        self.open_node(next);
    }

    /// Ends the open node, and returns it for [`Self::set_cases`].
    pub fn emit_switch(&mut self, value: OpId, scalar: Scalar) -> NodeId {
        let switch = Switch {
            value: self.localize_value(value),
            scalar,
            cases: Vec::new(),
            default: 0,
            has_characters: false,
        };
        let node = self.current;
        self.end_node(End::Switch(Box::new(switch)), &[]);
        node
    }

    pub fn set_cases(
        &mut self,
        node: NodeId,
        cases: impl Iterator<Item = (i64, NodeId)>,
        default: NodeId,
        has_characters: bool,
    ) {
        let Node {
            end: End::Switch(switch),
            successors,
            ..
        } = &mut self.body.nodes[node]
        else {
            unreachable!("the node came from `switch`")
        };
        let mut indices = FxHashMap::default();
        let mut index_of = |target| {
            *indices.entry(target).or_insert_with(|| {
                successors.push(target);
                successors.len() - 1
            })
        };
        switch.cases = cases
            .map(|(value, target)| (value, index_of(target)))
            .collect();
        switch.default = index_of(default);
        switch.has_characters = has_characters;
    }
}
