//! The callback from a [`SourceLoc`] to a source location, which is all that a compiler supplies
//! beside its IR.

use std::path::Path;
use std::sync::Arc;

use cranelift_codegen::ir::{Function, Inst, SourceLoc};

use crate::FunctionInfo;

/// Maps the [`SourceLoc`]s of a compiler's IR to its source. A closure
/// `Fn(SourceLoc) -> Option<SourceLocation>` is a source map.
///
/// ```
/// use cranelift_codegen::ir::SourceLoc;
/// use toycc_hooks::{Hooks, SourceLocation};
///
/// // This compiler packs the line and the column into each `SourceLoc`.
/// let hooks = Hooks::new().with_source_map(|srcloc: SourceLoc| {
///     Some(SourceLocation::new("script.lang", srcloc.bits() >> 8, srcloc.bits() & 0xff))
/// });
/// ```
#[allow(unused_variables)]
pub trait SourceMap: Send + Sync + 'static {
    /// The location of `srcloc`. It is called once for each distinct `srcloc` of `function`, while
    /// that function is being defined, and may be called for several functions at once.
    fn locate(&self, function: &FunctionInfo, srcloc: SourceLoc) -> Option<SourceLocation>;

    /// The location of the name in the definition of `function`. The default is the location of
    /// its first instruction.
    fn locate_definition(&self, function: &FunctionInfo) -> Option<SourceLocation> {
        None
    }

    /// Whether `inst`, a branch or a call, is one that the source does not have, such as a bounds
    /// check. Reports leave it out.
    fn is_synthetic(&self, func: &Function, inst: Inst) -> bool {
        false
    }

    /// XXH3-64 of the text of the file at `path`, by which a report detects a later edit; 0 if it
    /// is unknown. It is called once for each file of a module. The default reads the file.
    fn hash_file(&self, path: &Path) -> u64 {
        // A path from debug information may name a device or a pipe, which has no end.
        if !path.is_file() {
            return 0;
        }
        std::fs::read(path).map_or(0, |text| xxhash_rust::xxh3::xxh3_64(&text))
    }
}

impl<F> SourceMap for F
where
    F: Fn(SourceLoc) -> Option<SourceLocation> + Send + Sync + 'static,
{
    fn locate(&self, _: &FunctionInfo, srcloc: SourceLoc) -> Option<SourceLocation> {
        self(srcloc)
    }
}

/// A position in a source file. Lines and columns start at 1; 0 means unknown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLocation {
    /// The file. A name in angle brackets, such as `<ir>`, denotes a file that has no text.
    pub file: Arc<Path>,
    /// The line.
    pub line: u32,
    /// The column, in bytes.
    pub column: u32,
    /// The inlined calls that lead to this location, innermost first.
    pub inlined_at: Vec<InlinedFrame>,
}

impl SourceLocation {
    /// A location in code that was not inlined.
    pub fn new(file: impl AsRef<Path>, line: u32, column: u32) -> Self {
        Self {
            file: file.as_ref().into(),
            line,
            column,
            inlined_at: Vec::new(),
        }
    }
}

/// A call that was inlined before the IR was generated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InlinedFrame {
    /// The name of the function that was inlined.
    pub callee: Arc<str>,
    /// The file of the call.
    pub file: Arc<Path>,
    /// The line of the call.
    pub line: u32,
    /// The column of the call.
    pub column: u32,
}

/// The source map of a compiler that supplies none: each [`SourceLoc`] is a line of `<ir>`.
pub(crate) struct IdentityMap(Arc<Path>);

/// The name of the file that stands for IR without a source.
pub(crate) const IR_FILE_NAME: &str = "<ir>";

impl Default for IdentityMap {
    fn default() -> Self {
        Self(Path::new(IR_FILE_NAME).into())
    }
}

impl SourceMap for IdentityMap {
    fn locate(&self, _: &FunctionInfo, srcloc: SourceLoc) -> Option<SourceLocation> {
        Some(SourceLocation {
            file: self.0.clone(),
            line: srcloc.bits(),
            column: 0,
            inlined_at: Vec::new(),
        })
    }
}
