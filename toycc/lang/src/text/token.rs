//! Toy's tokens, and the table that gives each distinct spelling a number.

use std::ops::Index;
use std::sync::Arc;

use cranelift_entity::{PrimaryMap, entity_impl};
use logos::{Lexer, Logos};
use rustc_hash::FxHashMap;

use super::files::Span;

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub kind: Kind,
    /// The spelling of a word or a literal.
    pub name: Name,
    /// For a token from a macro, where the macro was used.
    pub span: Span,
    /// It stands for `__LINE__` or `__FILE__`, and so changes when its function only moves.
    pub is_place: bool,
}

macro_rules! kinds {
    (words: $($word:ident $word_text:literal)*; marks: $($mark:ident $mark_text:literal)*) => {
        #[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
        #[logos(skip r"[ \t\r\x0B\x0C]+|\\\r?\n")]
        #[logos(skip(r"//([^\n]|\\\r?\n)*", allow_greedy = true))]
        pub enum Kind {
            #[regex(r"[A-Za-z_][A-Za-z0-9_]*")]
            Identifier,
            $(#[token($word_text)] $word,)*
            /// A keyword of C or of GNU C that Toy leaves out.
            #[regex("_Complex|_Imaginary|_Generic|_Atomic|_Thread_local|_Alignas")]
            #[regex("asm|typeof|__(asm|typeof|attribute|alignof)(__)?|__(extension|label)__")]
            #[regex("__(restrict|inline|volatile|const|signed)(__)?")]
            #[regex("__thread|__int128|__auto_type|__(complex|real|imag)__")]
            Excluded,
            #[regex(r"\.?[0-9]([0-9A-Za-z_.]|[eEpP][+-])*")]
            Number,
            #[regex(r"(L|u|U)?'([^'\\\n]|\\\r?[^\r])*'")]
            Character,
            #[regex(r#"(L|u|U|u8)?"([^"\\\n]|\\\r?[^\r])*""#)]
            String,
            $(#[token($mark_text)] $mark,)*
            #[token("\n")]
            Newline,
            #[token("/*", block_comment)]
            Comment,
            End,
        }

        impl Kind {
            /// How a keyword or a punctuation mark is written.
            pub fn spelling(self) -> Option<&'static str> {
                match self {
                    $(Self::$word => Some($word_text),)*
                    $(Self::$mark => Some($mark_text),)*
                    _ => None,
                }
            }
        }
    };
}

kinds! {
    words:
    Alignof "_Alignof" Auto "auto" Bool "_Bool" Break "break" Case "case" Char "char"
    Const "const" Continue "continue" Default "default" Do "do" Double "double" Else "else"
    Enum "enum" Extern "extern" Float "float" For "for" Goto "goto" If "if" Inline "inline"
    Int "int" Long "long" Noreturn "_Noreturn" Register "register" Restrict "restrict"
    Return "return" Short "short" Signed "signed" Sizeof "sizeof" Static "static"
    StaticAssert "_Static_assert" Struct "struct" Switch "switch" Typedef "typedef"
    Union "union" Unsigned "unsigned" Void "void" Volatile "volatile" While "while";
    marks:
    OpenParen "(" CloseParen ")" OpenBracket "[" CloseBracket "]" OpenBrace "{" CloseBrace "}"
    Semicolon ";" Comma "," Colon ":" Question "?" Dot "." Arrow "->" Ellipsis "..." Hash "#"
    Plus "+" Minus "-" Star "*" Slash "/" Percent "%" Ampersand "&" Bar "|" Caret "^"
    Tilde "~" Bang "!" ShiftLeft "<<" ShiftRight ">>" AndAnd "&&" OrOr "||"
    Less "<" Greater ">" LessEqual "<=" GreaterEqual ">=" EqualEqual "==" BangEqual "!="
    PlusPlus "++" MinusMinus "--" Equal "=" PlusEqual "+=" MinusEqual "-=" StarEqual "*="
    SlashEqual "/=" PercentEqual "%=" AmpersandEqual "&=" BarEqual "|=" CaretEqual "^="
    ShiftLeftEqual "<<=" ShiftRightEqual ">>="
}

impl Kind {
    /// An identifier or a keyword, which the preprocessor does not tell apart.
    pub fn is_word(self) -> bool {
        self as u8 <= Self::Excluded as u8
    }

    pub fn has_name(self) -> bool {
        self as u8 <= Self::String as u8
    }
}

fn block_comment(lexer: &mut Lexer<Kind>) -> bool {
    lexer
        .remainder()
        .find("*/")
        .map(|length| lexer.bump(length + 2))
        .is_some()
}

/// A spelling. The default is the empty one.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Name(u32);
entity_impl!(Name, "name");

pub struct Names {
    texts: PrimaryMap<Name, Arc<str>>,
    by_text: FxHashMap<Arc<str>, Name>,
}

impl Default for Names {
    fn default() -> Self {
        let mut names = Self {
            texts: PrimaryMap::new(),
            by_text: FxHashMap::default(),
        };
        names.intern_name("");
        names
    }
}

impl Names {
    pub fn find_name(&self, text: &str) -> Option<Name> {
        self.by_text.get(text).copied()
    }

    pub fn intern_name(&mut self, text: &str) -> Name {
        if let Some(name) = self.find_name(text) {
            return name;
        }
        let text = Arc::<str>::from(text);
        let name = self.texts.push(text.clone());
        self.by_text.insert(text, name);
        name
    }
}

impl Index<Name> for Names {
    type Output = str;

    fn index(&self, name: Name) -> &str {
        &self.texts[name]
    }
}
