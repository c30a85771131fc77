//! The built-in headers: the commonly used part of glibc's, written in Toy.

use super::files::Span;
use crate::Target;
use crate::error::Diagnostic;

/// A header that `#include <name>` finds beside the built-in ones. It may declare functions but
/// not define them.
#[derive(Clone, Copy, Debug)]
pub struct Header {
    /// What stands between the angle brackets.
    pub name: &'static str,
    /// Its Toy text.
    pub text: &'static str,
}

macro_rules! headers {
    ($($name:literal)*) => {
        &[$(Header { name: $name, text: include_str!(concat!("../../include/", $name)) }),*]
    };
}

const BUILT_IN: &[Header] = headers! {
    "assert.h" "ctype.h" "errno.h" "fcntl.h" "float.h" "inttypes.h" "limits.h" "math.h"
    "pthread.h" "sched.h" "semaphore.h" "signal.h" "stdbool.h" "stddef.h" "stdint.h" "stdio.h"
    "stdlib.h" "string.h" "strings.h" "sys/mman.h" "sys/resource.h" "sys/time.h" "sys/types.h"
    "sys/wait.h" "time.h" "unistd.h"
};

pub(crate) fn find_header(name: &str, target: Target, extra: &[Header]) -> Option<&'static str> {
    match (name, target) {
        ("bits/target.h", Target::X86_64) => Some(include_str!("../../include/bits/x86_64.h")),
        ("bits/target.h", Target::Aarch64) => Some(include_str!("../../include/bits/aarch64.h")),
        _ => BUILT_IN
            .iter()
            .chain(extra)
            .find(|known| known.name == name)
            .map(|known| known.text),
    }
}

/// The error for a header that [`find_header`] does not have.
pub(crate) fn describe_missing_header(name: &str, span: Span, extra: &[Header]) -> Box<Diagnostic> {
    let construct = match name {
        "setjmp.h" => "`setjmp`",
        "stdarg.h" => "defining a variadic function, which <stdarg.h> is for,",
        "complex.h" | "tgmath.h" => "a complex type",
        "wchar.h" | "wctype.h" | "uchar.h" => "a wide type",
        "stdatomic.h" => "`_Atomic`",
        "alloca.h" => "`alloca`, a GNU extension,",
        _ => {
            let names: Vec<_> = BUILT_IN
                .iter()
                .chain(extra)
                .map(|known| known.name)
                .collect();
            let lines: Vec<_> = names.chunks(7).map(|line| line.join(" ")).collect();
            return Diagnostic::outside_toy(span, format!("the header <{name}>")).with_help(
                format!(
                    "declare the functions that you need yourself; the built-in headers are\n{}",
                    lines.join("\n")
                ),
            );
        }
    };
    Diagnostic::outside_toy(span, construct)
}

/// A built-in header that declares `word`, to suggest when it is unknown.
pub(crate) fn find_declaring_header(word: &str) -> Option<&'static str> {
    let shapes = [
        format!(" {word}("),
        format!("*{word}("),
        format!("#define {word} "),
        format!(" {word};"),
        format!("*{word};"),
    ];
    let declares = |line: &str| {
        !line.starts_with([' ', '/']) && shapes.iter().any(|shape| line.contains(shape))
    };
    BUILT_IN
        .iter()
        .find(|header| header.text.lines().any(declares))
        .map(|header| header.name)
}
