//! The values that fit a register, and the operations on them, with their meaning on constants.

use std::cmp::Ordering;

/// An arithmetic type. A pointer is a `U64`.
///
/// In a register, a type narrower than `int` is extended to 32 bits as its sign asks. An integer
/// constant is extended to 64 bits in the same way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scalar {
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
}

impl Scalar {
    pub const ALL: [Self; 11] = {
        use Scalar::*;
        [Bool, I8, U8, I16, U16, I32, U32, I64, U64, F32, F64]
    };

    pub fn bytes(self) -> u64 {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        self >= Self::F32
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The signed type as wide as this one after promotion.
    pub fn signed(self) -> Self {
        if self.bytes() == 8 {
            Self::I64
        } else {
            Self::I32
        }
    }

    /// C's integer promotions.
    pub fn promoted(self) -> Self {
        self.max(Self::I32)
    }

    /// C's usual arithmetic conversions, for which the variants are in order.
    pub fn get_common_type(self, other: Self) -> Self {
        self.max(other).promoted()
    }

    /// Converts an integer to this integer type.
    pub fn wrap_integer(self, value: i64) -> i64 {
        let unused_bits = 64 - 8 * self.bytes();
        match self {
            Self::Bool => (value != 0).into(),
            _ if self.is_signed() => value << unused_bits >> unused_bits,
            _ => ((value as u64) << unused_bits >> unused_bits) as i64,
        }
    }

    /// Converts a double to this floating type.
    pub fn round_float(self, value: f64) -> f64 {
        if self == Self::F32 {
            (value as f32).into()
        } else {
            value
        }
    }

    /// Converts a double to this integer type. C leaves a value out of range undefined, and gcc
    /// clamps a constant.
    pub fn saturate_float(self, value: f64) -> i64 {
        let bits = 8 * self.bytes() - u64::from(self.is_signed());
        let least = if self.is_signed() { -1i128 << bits } else { 0 };
        (value as i128).clamp(least, (1 << bits) - 1) as i64
    }

    /// The number that bits in memory stand for, if this is a floating type.
    pub fn float_from_bits(self, bits: u64) -> Option<f64> {
        match self {
            Self::F32 => Some(f32::from_bits(bits as u32).into()),
            Self::F64 => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    /// The number that a constant of this integer type stands for.
    pub fn get_exact_value(self, value: i64) -> i128 {
        if self == Self::U64 {
            (value as u64).into()
        } else {
            value.into()
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
}

impl Arithmetic {
    pub fn commutes(self) -> bool {
        matches!(
            self,
            Self::Add | Self::Multiply | Self::And | Self::Or | Self::Xor
        )
    }

    /// None for a division by zero, which is left to happen at run time.
    pub fn on_integers(self, scalar: Scalar, left: i64, right: i64) -> Option<i64> {
        let (left, right) = (scalar.get_exact_value(left), scalar.get_exact_value(right));
        let shift = right as u32 % (8 * scalar.bytes() as u32);
        let result = match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left.wrapping_mul(right),
            Self::Divide => left.checked_div(right)?,
            Self::Remainder => left.checked_rem(right)?,
            Self::And => left & right,
            Self::Or => left | right,
            Self::Xor => left ^ right,
            Self::ShiftLeft => left << shift,
            Self::ShiftRight => left >> shift,
        };
        Some(scalar.wrap_integer(result as i64))
    }

    /// None for an operator that takes only integers.
    pub fn on_floats(self, scalar: Scalar, left: f64, right: f64) -> Option<f64> {
        Some(scalar.round_float(match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            // The sign of a NaN made here would depend on the machine that runs the compiler.
            Self::Divide if left == 0.0 && right == 0.0 => f64::NAN,
            Self::Divide => left / right,
            _ => return None,
        }))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Relation {
    /// Whether operands in this order, or in none because one is NaN, are so related.
    pub fn is_satisfied_by(self, order: Option<Ordering>) -> bool {
        let Some(order) = order else {
            return self == Self::NotEqual;
        };
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    Negate,
    Absolute,
    SquareRoot,
}
