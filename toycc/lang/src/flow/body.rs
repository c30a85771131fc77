//! The flow graph of one function. Its nodes are those of the public `SourceFunction`.
//!
//! A value is used only in the node that computes it. Whatever lasts longer is a local, so any
//! node can be copied without repairing its uses.

use std::ops::Range;

use cranelift_entity::{PrimaryMap, entity_impl};
use smallvec::SmallVec;
use toycc_hooks::source::NodeId;

use crate::scalar::{Arithmetic, Relation, Scalar, Unary};
use crate::symbol::SymbolId;
use crate::text::files::Position;
use crate::text::token::Name;

/// An operation, and the value that it computes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OpId(u32);
entity_impl!(OpId, "op");

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LocalId(u32);
entity_impl!(LocalId, "local");

pub struct Function {
    pub symbol: SymbolId,
    pub parameters: Vec<LocalId>,
    pub result: Option<Scalar>,
    pub body: Body,
    /// The closing brace.
    pub end: Position,
    pub hash: u64,
}

#[derive(Default)]
pub struct Body {
    pub nodes: PrimaryMap<NodeId, Node>,
    pub ops: PrimaryMap<OpId, Op>,
    pub locals: PrimaryMap<LocalId, Local>,
    /// One more than the highest [`Local::register`].
    pub registers: u32,
}

pub struct Local {
    /// Empty for a temporary.
    pub name: Name,
    pub scalar: Option<Scalar>,
    /// Shared by locals that are never alive together. Cranelift's SSA builder takes memory in
    /// proportion to variables times blocks, so it must be given few variables.
    pub register: u32,
    /// The size in bytes of a local that must live on the stack.
    pub memory: Option<u64>,
    /// Its address is used other than to read or write it in place.
    pub address_taken: bool,
}

#[derive(Default)]
pub struct Node {
    pub statements: SmallVec<[Position; 2]>,
    pub code: SmallVec<[Range<u32>; 2]>,
    pub end: End,
    /// Of the condition, call, `switch` or `return` that ends it.
    pub position: Position,
    pub successors: SmallVec<[NodeId; 2]>,
}

#[derive(Default)]
pub enum End {
    #[default]
    Jump,
    Branch(Test),
    Switch(Box<Switch>),
    /// The successor starts with [`Action::Result`] if the result is used.
    Call(Box<Call>),
    Return(Option<OpId>),
}

#[derive(Clone, Copy)]
pub struct Test {
    pub relation: Relation,
    pub scalar: Scalar,
    pub left: OpId,
    pub right: OpId,
}

pub struct Switch {
    pub value: OpId,
    pub scalar: Scalar,
    /// In rising order, each with the index of its successor.
    pub cases: Vec<(i64, usize)>,
    pub default: usize,
    /// Some label is a character constant, so reports show them all that way.
    pub has_characters: bool,
}

pub struct Call {
    pub target: Target,
    pub arguments: Vec<OpId>,
    pub result: Option<Scalar>,
    /// Floats go to a function that may be variadic.
    pub variadic_floats: bool,
}

#[derive(Clone, Copy)]
pub enum Target {
    Direct(SymbolId),
    Indirect(OpId),
}

#[derive(Clone, Copy)]
pub struct Op {
    pub action: Action,
    /// The type of the value computed or stored.
    pub scalar: Scalar,
    pub position: Position,
    /// The temporary that carries the value to later nodes.
    pub saved: Option<LocalId>,
}

#[derive(Clone, Copy)]
pub enum Action {
    Integer(i64),
    Floating(f64),
    Read(LocalId),
    Write(LocalId, OpId),
    /// The local's value is indeterminate from here.
    Forget(LocalId),
    LocalAddress(LocalId),
    SymbolAddress(SymbolId),
    Load(Address),
    Store(Address, OpId),
    Copy {
        to: Address,
        from: Address,
        bytes: u32,
    },
    Zero(Address, u32),
    Convert(Scalar, OpId),
    Unary(Unary, OpId),
    Arithmetic(Arithmetic, OpId, OpId),
    Compare(Test),
    /// What the call before this node returned.
    Result,
}

#[derive(Clone, Copy)]
pub struct Address {
    pub base: OpId,
    pub offset: i32,
    pub object: Object,
    pub volatile: bool,
}

/// The variable that an address is known to lie in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Object {
    Unknown,
    Local(LocalId),
    Symbol(SymbolId),
}

impl Body {
    pub fn frame_bytes(&self) -> u64 {
        self.locals.values().filter_map(|local| local.memory).sum()
    }
}

impl Node {
    pub fn ops(&self) -> impl Iterator<Item = OpId> {
        self.code.iter().cloned().flatten().map(OpId)
    }

    pub fn call(&self) -> Option<&Call> {
        match &self.end {
            End::Call(call) => Some(call),
            _ => None,
        }
    }
}

impl Action {
    pub fn for_each_operand(&mut self, mut visit: impl FnMut(&mut OpId)) {
        match self {
            Self::Write(_, only) | Self::Convert(_, only) | Self::Unary(_, only) => visit(only),
            Self::Load(address) | Self::Zero(address, _) => visit(&mut address.base),
            Self::Store(Address { base: first, .. }, second)
            | Self::Copy {
                to: Address { base: first, .. },
                from: Address { base: second, .. },
                ..
            }
            | Self::Arithmetic(_, first, second)
            | Self::Compare(Test {
                left: first,
                right: second,
                ..
            }) => {
                visit(first);
                visit(second);
            }
            _ => {}
        }
    }
}
