//! Toy's types and their layout, which is the same on both targets.

use std::rc::Rc;

use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;

use crate::scalar::Scalar;
use crate::text::token::Name;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Type {
    pub id: TypeId,
    pub constant: bool,
    pub volatile: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TypeId(u32);
entity_impl!(TypeId, "type");

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RecordId(u32);
entity_impl!(RecordId, "record");

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PrototypeId(u32);
entity_impl!(PrototypeId, "prototype");

/// An `enum` is the integer type that holds it, and `long long` is `long`: without `_Generic`, no
/// valid program can tell.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Shape {
    Void,
    Arithmetic(Scalar),
    Pointer(Type),
    Array(Type, Option<u64>),
    Function(PrototypeId),
    Record(RecordId),
}

#[derive(PartialEq, Eq, Hash)]
pub struct Prototype {
    pub result: Type,
    pub parameters: Vec<Type>,
    pub arity: Arity,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Arity {
    Fixed,
    Variadic,
    /// Declared with `()`.
    Unspecified,
}

/// A struct or a union.
#[derive(Default)]
pub struct Record {
    /// Such as `struct Point`.
    pub title: String,
    pub is_union: bool,
    /// What an initialiser fills, in order.
    pub members: Vec<Member>,
    /// Includes the members of anonymous members.
    pub by_name: FxHashMap<Name, Member>,
    /// None until the closing brace.
    pub layout: Option<Layout>,
}

#[derive(Clone, Copy)]
pub struct Member {
    pub ty: Type,
    pub offset: u64,
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub size: u64,
    pub alignment: u64,
}

impl Type {
    pub const VOID: Self = Self::plain(TypeId(Scalar::ALL.len() as u32));
    pub const INT: Self = Self::of(Scalar::I32);
    pub const LONG: Self = Self::of(Scalar::I64);
    pub const SIZE: Self = Self::of(Scalar::U64);

    pub const fn of(scalar: Scalar) -> Self {
        Self::plain(TypeId(scalar as u32))
    }

    const fn plain(id: TypeId) -> Self {
        Self {
            id,
            constant: false,
            volatile: false,
        }
    }

    pub fn unqualified(self) -> Self {
        Self::plain(self.id)
    }

    /// Adds the qualifiers of `outer`, as a member or an element has them.
    pub fn with_qualifiers_of(self, outer: Self) -> Self {
        let (constant, volatile) = (
            self.constant | outer.constant,
            self.volatile | outer.volatile,
        );
        Self {
            id: self.id,
            constant,
            volatile,
        }
    }

    pub fn is_void(self) -> bool {
        self.id == Self::VOID.id
    }

    pub fn arithmetic(self) -> Option<Scalar> {
        Scalar::ALL.get(self.id.0 as usize).copied()
    }

    pub fn integer(self) -> Option<Scalar> {
        self.arithmetic().filter(|scalar| !scalar.is_float())
    }
}

pub struct Types {
    /// Each shape, with how many derivations deep it is.
    shapes: PrimaryMap<TypeId, (Shape, u32)>,
    by_shape: FxHashMap<Shape, TypeId>,
    by_prototype: FxHashMap<Rc<Prototype>, PrototypeId>,
    pub prototypes: PrimaryMap<PrototypeId, Rc<Prototype>>,
    pub records: PrimaryMap<RecordId, Record>,
}

impl Types {
    pub fn new() -> Self {
        let basic = Scalar::ALL
            .map(Shape::Arithmetic)
            .into_iter()
            .chain([Shape::Void]);
        let (by_shape, by_prototype, prototypes, records) = Default::default();
        let shapes = basic.map(|shape| (shape, 0)).collect();
        Self {
            shapes,
            by_shape,
            by_prototype,
            prototypes,
            records,
        }
    }

    pub fn derive_type(&mut self, shape: Shape) -> Type {
        if let Some(&id) = self.by_shape.get(&shape) {
            return Type::plain(id);
        }
        let inner_depth = match shape {
            Shape::Pointer(inner) | Shape::Array(inner, _) => self.get_depth(inner),
            Shape::Function(id) => {
                let Prototype {
                    result, parameters, ..
                } = &*self.prototypes[id];
                parameters
                    .iter()
                    .fold(self.get_depth(*result), |most, &ty| {
                        most.max(self.get_depth(ty))
                    })
            }
            _ => 0,
        };
        let id = self.shapes.push((shape, inner_depth + 1));
        self.by_shape.insert(shape, id);
        Type::plain(id)
    }

    pub fn pointer_to(&mut self, target: Type) -> Type {
        self.derive_type(Shape::Pointer(target))
    }

    pub fn intern_function(&mut self, prototype: Prototype) -> Type {
        let entry = self.by_prototype.entry(Rc::new(prototype));
        let id = *entry.or_insert_with_key(|prototype| self.prototypes.push(prototype.clone()));
        self.derive_type(Shape::Function(id))
    }

    pub fn get_shape(&self, ty: Type) -> Shape {
        self.shapes[ty.id].0
    }

    pub fn get_depth(&self, ty: Type) -> u32 {
        self.shapes[ty.id].1
    }

    pub fn get_scalar(&self, ty: Type) -> Option<Scalar> {
        ty.arithmetic()
            .or_else(|| self.get_pointee(ty).map(|_| Scalar::U64))
    }

    pub fn get_pointee(&self, ty: Type) -> Option<Type> {
        match self.get_shape(ty) {
            Shape::Pointer(target) => Some(target),
            _ => None,
        }
    }

    pub fn get_prototype(&self, ty: Type) -> Option<Rc<Prototype>> {
        match self.get_shape(ty) {
            Shape::Function(id) => Some(self.prototypes[id].clone()),
            _ => None,
        }
    }

    pub fn is_record(&self, ty: Type) -> bool {
        matches!(self.get_shape(ty), Shape::Record(_))
    }

    /// What an array of any rank is made of, or else the type itself.
    pub fn get_innermost(&self, mut ty: Type) -> Type {
        while let Shape::Array(element, _) = self.get_shape(ty) {
            ty = element.with_qualifiers_of(ty);
        }
        ty
    }

    /// None for a function or an incomplete type.
    pub fn get_layout(&self, mut ty: Type) -> Option<Layout> {
        let mut count = 1u64;
        while let Shape::Array(element, length) = self.get_shape(ty) {
            count = count.saturating_mul(length?);
            ty = element;
        }
        let one = match self.get_shape(ty) {
            Shape::Record(id) => self.records[id].layout?,
            _ => self.get_scalar(ty).map(|it| Layout {
                size: it.bytes(),
                alignment: it.bytes(),
            })?,
        };
        Some(Layout {
            size: one.size.saturating_mul(count),
            ..one
        })
    }

    /// Whether two declarations of one name agree, as far as the generated code depends on it.
    pub fn are_compatible(&self, first: Type, second: Type) -> bool {
        let passed_alike = |first: Type, second: Type| {
            first.id == second.id
                || self
                    .get_pointee(first)
                    .and(self.get_pointee(second))
                    .is_some()
        };
        match (self.get_shape(first), self.get_shape(second)) {
            (Shape::Array(first, these), Shape::Array(second, those)) => {
                passed_alike(first, second) && these.zip(those).is_none_or(|(a, b)| a == b)
            }
            (Shape::Function(first), Shape::Function(second)) => {
                let (first, second) = (&self.prototypes[first], &self.prototypes[second]);
                let mut pairs = first.parameters.iter().zip(&second.parameters);
                let same_parameters = first.arity == second.arity
                    && first.parameters.len() == second.parameters.len()
                    && pairs.all(|(&first, &second)| passed_alike(first, second));
                passed_alike(first.result, second.result)
                    && (same_parameters
                        || [first.arity, second.arity].contains(&Arity::Unspecified))
            }
            _ => passed_alike(first, second),
        }
    }

    /// The type as C writes it, without the parameters of functions.
    pub fn format_type(&self, mut ty: Type, char_scalar: Scalar) -> String {
        let mut declarator = String::new();
        let base = loop {
            let bound = |text: String| {
                if text.starts_with('*') {
                    format!("({text})")
                } else {
                    text
                }
            };
            (ty, declarator) = match self.get_shape(ty) {
                Shape::Pointer(target) => (target, format!("*{declarator}")),
                Shape::Array(element, length) => {
                    let length = length.map(|length| length.to_string()).unwrap_or_default();
                    (element, format!("{}[{length}]", bound(declarator)))
                }
                Shape::Function(id) => (self.prototypes[id].result, bound(declarator) + "()"),
                Shape::Record(id) => break self.records[id].title.as_str(),
                Shape::Void => break "void",
                Shape::Arithmetic(scalar) if scalar == char_scalar => break "char",
                Shape::Arithmetic(scalar) => break SCALAR_NAMES[scalar as usize],
            };
        };
        let qualifier = if ty.constant { "const " } else { "" };
        format!("{qualifier}{base} {declarator}")
            .trim_end()
            .to_owned()
    }
}

const SCALAR_NAMES: [&str; Scalar::ALL.len()] = [
    "_Bool",
    "signed char",
    "unsigned char",
    "short",
    "unsigned short",
    "int",
    "unsigned",
    "long",
    "unsigned long",
    "float",
    "double",
];
