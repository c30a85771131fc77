//! What each name means at the current point of a file.

use cranelift_entity::SecondaryMap;

use super::types::Type;
use crate::flow::body::LocalId;
use crate::symbol::SymbolId;
use crate::text::files::Span;
use crate::text::token::Name;

#[derive(Clone, Copy)]
pub struct Binding {
    pub meaning: Meaning,
    pub ty: Type,
    pub span: Span,
}

#[derive(Clone, Copy)]
pub enum Meaning {
    Type,
    Enumerator(i64),
    Local(LocalId),
    Symbol(SymbolId),
}

/// One name space. Lookup is one index, and leaving a scope undoes its bindings.
#[derive(Default)]
pub struct Scopes {
    /// Each name's binding, with the depth of the scope that made it.
    visible: SecondaryMap<Name, Option<(Binding, usize)>>,
    hidden: Vec<(Name, Option<(Binding, usize)>)>,
    starts: Vec<usize>,
}

impl Scopes {
    pub fn enter_scope(&mut self) {
        self.starts.push(self.hidden.len());
    }

    pub fn leave_scope(&mut self) {
        let start = self.starts.pop().expect("a scope was entered");
        for (name, binding) in self.hidden.drain(start..).rev() {
            self.visible[name] = binding;
        }
    }

    pub fn at_file_scope(&self) -> bool {
        self.starts.is_empty()
    }

    pub fn get(&self, name: Name) -> Option<Binding> {
        self.visible[name].map(|(binding, _)| binding)
    }

    /// The binding that the innermost scope itself made.
    pub fn get_here(&self, name: Name) -> Option<Binding> {
        let here = self.visible[name].filter(|&(_, depth)| depth == self.starts.len());
        here.map(|(binding, _)| binding)
    }

    pub fn bind_name(&mut self, name: Name, binding: Binding) {
        let previous = self.visible[name].replace((binding, self.starts.len()));
        self.hidden.push((name, previous));
    }
}
