//! Turns the symbols of C++ and Rust into the names in their source.

use std::borrow::Cow;
use std::cell::RefCell;
use std::fmt;

/// Back references let a short symbol stand for an enormous name.
const MAX_NAME_BYTES: usize = 1 << 16;

/// The readable form of `symbol`, which is the symbol itself unless it is mangled.
pub fn demangle_symbol(symbol: &str) -> Cow<'_, str> {
    thread_local! {
        /// Remarks come in runs of one function.
        static LAST: RefCell<(String, String)> = RefCell::default();
    }
    if !is_mangled(symbol) {
        return Cow::Borrowed(symbol);
    }
    LAST.with_borrow_mut(|(last, name)| {
        if last != symbol {
            symbol.clone_into(last);
            *name = demangle_rust(symbol)
                .or_else(|| demangle_cpp(symbol))
                .unwrap_or_else(|| symbol.to_owned());
        }
        Cow::Owned(name.clone())
    })
}

fn is_mangled(text: &str) -> bool {
    text.starts_with('_')
        && ["_Z", "__Z", "_R", "__R"]
            .iter()
            .any(|prefix| text.starts_with(prefix))
}

fn demangle_rust(symbol: &str) -> Option<String> {
    Some(format!("{:#}", rustc_demangle::try_demangle(symbol).ok()?))
}

fn demangle_cpp(symbol: &str) -> Option<String> {
    let mut name = BoundedName(String::new());
    let parsed = cpp_demangle::Symbol::new(symbol).ok()?;
    parsed
        .structured_demangle(&mut name, &Default::default())
        .ok()?;
    Some(name.0)
}

struct BoundedName(String);

impl fmt::Write for BoundedName {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() > MAX_NAME_BYTES {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}
