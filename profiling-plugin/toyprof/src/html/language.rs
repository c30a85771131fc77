//! The languages that the viewer knows: their file names and their reserved words.

use std::path::Path;

use super::highlight::Class;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Language {
    C,
    Cpp,
    Rust,
    /// A source in a language that gets no colours.
    Other,
}

impl Language {
    /// By the file's name. None if that is not the name of a source.
    pub fn of(path: &Path) -> Option<Self> {
        let Some(extension) = path.extension() else {
            // As `<vector>` is.
            return path
                .iter()
                .any(|directory| directory == "include")
                .then_some(Self::Cpp);
        };
        Some(match extension.to_ascii_lowercase().to_str()? {
            "c" | "toy" | "i" | "m" | "y" | "l" | "cl" => Self::C,
            "h" | "cc" | "cpp" | "cxx" | "c++" | "cppm" | "ixx" | "ii" | "hh" | "hpp" | "hxx"
            | "h++" | "inc" | "inl" | "def" | "ipp" | "tpp" | "tcc" | "cu" | "cuh" | "hip"
            | "mm" | "yy" => Self::Cpp,
            "rs" => Self::Rust,
            "clif" | "ll" | "mlir" | "s" | "swift" | "zig" | "d" | "go" | "jl" | "f" | "f90"
            | "f95" | "f03" | "pyx" => Self::Other,
            _ => return None,
        })
    }

    /// The class of `word`, if the language reserves it.
    pub fn classify_keyword(self, word: &str) -> Option<Class> {
        match self {
            Self::Rust => rust_word(word),
            Self::Cpp => c_word(word).or_else(|| cpp_word(word)),
            Self::C | Self::Other => c_word(word),
        }
    }
}

#[rustfmt::skip]
fn c_word(word: &str) -> Option<Class> {
    Some(match word {
        "auto" | "break" | "case" | "const" | "continue" | "default" | "do" | "else" | "enum" | "extern" | "for"
        | "goto" | "if" | "inline" | "register" | "restrict" | "return" | "sizeof" | "static" | "struct"
        | "switch" | "typedef" | "union" | "volatile" | "while" | "_Atomic" | "_Generic" | "_Thread_local" => Class::Keyword,
        "void" | "bool" | "_Bool" | "char" | "short" | "int" | "long" | "float" | "double" | "signed"
        | "unsigned" => Class::Type,
        "true" | "false" | "NULL" | "nullptr" => Class::Number,
        _ => return None,
    })
}

#[rustfmt::skip]
fn cpp_word(word: &str) -> Option<Class> {
    matches!(
        word,
        "alignas" | "alignof" | "catch" | "class" | "co_await" | "co_return" | "co_yield" | "concept" | "const_cast"
        | "consteval" | "constexpr" | "constinit" | "decltype" | "delete" | "dynamic_cast" | "explicit" | "export"
        | "final" | "friend" | "mutable" | "namespace" | "new" | "noexcept" | "operator" | "override" | "private"
        | "protected" | "public" | "reinterpret_cast" | "requires" | "static_assert" | "static_cast" | "template"
        | "this" | "thread_local" | "throw" | "try" | "typeid" | "typename" | "using" | "virtual"
    )
    .then_some(Class::Keyword)
}

#[rustfmt::skip]
fn rust_word(word: &str) -> Option<Class> {
    Some(match word {
        "as" | "async" | "await" | "break" | "const" | "continue" | "crate" | "dyn" | "else" | "enum" | "extern"
        | "fn" | "for" | "if" | "impl" | "in" | "let" | "loop" | "match" | "mod" | "move" | "mut" | "pub" | "ref"
        | "return" | "self" | "static" | "struct" | "super" | "trait" | "type" | "unsafe" | "use" | "where"
        | "while" => Class::Keyword,
        "bool" | "char" | "str" | "f32" | "f64" | "i8" | "i16" | "i32" | "i64" | "i128" | "isize" | "u8" | "u16"
        | "u32" | "u64" | "u128" | "usize" => Class::Type,
        "true" | "false" => Class::Number,
        _ => return None,
    })
}
