//! Lowers places, noting which variables are written and whose addresses get away.

use super::Lower;
use crate::check::tree::{Expr, Form, Typed};
use crate::flow::body::{Action, Address, LocalId, Object, OpId};
use crate::limits::with_stack;
use crate::scalar::{Arithmetic, Scalar};

#[derive(Clone, Copy)]
pub(super) enum Place {
    Local(LocalId),
    Memory(Address),
}

impl Lower<'_> {
    pub(super) fn lower_place(&mut self, place: Expr) -> Place {
        match self.tree[place] {
            Typed {
                form: Form::Local(local),
                ty,
                ..
            } if !ty.volatile => Place::Local(local),
            _ => Place::Memory(self.lower_address(place)),
        }
    }

    pub(super) fn read_place(&mut self, place: Place, scalar: Scalar) -> OpId {
        match place {
            Place::Local(local) => self.flow.push(Action::Read(local), scalar),
            Place::Memory(address) => self.flow.push(Action::Load(address), scalar),
        }
    }

    pub(super) fn write_place(&mut self, place: Place, value: OpId, scalar: Scalar) {
        match place {
            Place::Local(local) => self.flow.push(Action::Write(local, value), scalar),
            Place::Memory(address) => {
                self.note_write(address);
                self.flow.push(Action::Store(address, value), scalar)
            }
        };
    }

    fn note_write(&mut self, address: Address) {
        if let Object::Symbol(symbol) = address.object {
            self.symbols[symbol].written = true;
        }
    }

    pub(super) fn copy_object(&mut self, target: Expr, source: Expr) -> Address {
        let (from, to) = (self.lower_address(source), self.lower_address(target));
        self.note_write(to);
        let layout = self
            .types
            .get_layout(self.tree[target].ty)
            .expect("what is assigned is complete");
        self.flow.push(
            Action::Copy {
                to,
                from,
                bytes: layout.size as u32,
            },
            Scalar::U64,
        );
        to
    }

    /// Where a place or a struct value is.
    pub(super) fn lower_address(&mut self, expr: Expr) -> Address {
        let Typed { form, ty, .. } = self.tree[expr];
        let (action, object) = match form {
            Form::Local(id) => {
                let local = self.flow.get_local_mut(id);
                local.memory = local.memory.or(local.scalar.map(Scalar::bytes));
                (Action::LocalAddress(id), Object::Local(id))
            }
            Form::Symbol(id) => {
                self.symbols[id].used = true;
                (Action::SymbolAddress(id), Object::Symbol(id))
            }
            Form::Deref(pointer) => {
                return Address {
                    volatile: ty.volatile,
                    ..self.lower_pointer(pointer)
                };
            }
            Form::Load(place) => return self.lower_address(place),
            Form::Assign(target, source) => return with_stack(|| self.copy_object(target, source)),
            _ => return self.create_opaque_address(expr),
        };
        Address {
            base: self.flow.push(action, Scalar::U64),
            offset: 0,
            object,
            volatile: ty.volatile,
        }
    }

    /// Where a pointer points, keeping track of the variable and of a constant offset.
    fn lower_pointer(&mut self, expr: Expr) -> Address {
        with_stack(|| match self.tree[expr].form {
            Form::AddressOf(place) => self.lower_address(place),
            Form::Convert(inner) if self.tree[inner].ty.arithmetic().is_none() => {
                self.lower_pointer(inner)
            }
            Form::Arithmetic(operator, left, right) => {
                let address = self.lower_pointer(left);
                // Half the range is left for the offsets within a copied struct.
                let constant = self
                    .tree
                    .get_integer(right)
                    .filter(|_| operator == Arithmetic::Add);
                let sum = constant.and_then(|bytes| bytes.checked_add(address.offset.into()));
                if let Some(sum) = sum.filter(|sum| sum.unsigned_abs() < 1 << 30) {
                    return Address {
                        offset: sum as i32,
                        ..address
                    };
                }
                let action = Action::Arithmetic(operator, address.base, self.lower_value(right));
                Address {
                    base: self.flow.push(action, Scalar::U64),
                    ..address
                }
            }
            _ => self.create_opaque_address(expr),
        })
    }

    fn create_opaque_address(&mut self, pointer: Expr) -> Address {
        Address {
            base: self.lower_value(pointer),
            offset: 0,
            object: Object::Unknown,
            volatile: false,
        }
    }

    /// An address as a value, which may then go anywhere.
    pub(super) fn escape_address(&mut self, address: Address) -> OpId {
        match address.object {
            Object::Local(local) => self.flow.get_local_mut(local).address_taken = true,
            Object::Symbol(symbol) => self.symbols[symbol].address_taken = true,
            Object::Unknown => {}
        }
        if address.offset == 0 {
            return address.base;
        }
        let offset = self
            .flow
            .push(Action::Integer(address.offset.into()), Scalar::I64);
        self.flow.push(
            Action::Arithmetic(Arithmetic::Add, address.base, offset),
            Scalar::U64,
        )
    }
}
