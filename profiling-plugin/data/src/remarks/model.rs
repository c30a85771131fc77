//! One remark, as LLVM defines it. Its text is borrowed from a file when read, and owned
//! (`Remark<'static>`) when a compiler builds it.

use std::borrow::Cow;
use std::fmt;

/// See [`Remark::mark_inexact`].
pub const INEXACT_KEY: &str = "Inexact";

/// What a compiler says about one decision at one place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark<'a> {
    /// Whether it reports a success, a miss or a fact.
    pub kind: Kind,
    /// The pass that speaks, such as `inline`.
    pub pass: Cow<'a, str>,
    /// The type of remark within the pass, such as `TooCostly`.
    pub name: Cow<'a, str>,
    /// The place in the source. LLVM's Python tools drop a remark that has none.
    pub location: Option<Location<'a>>,
    /// The function being compiled, by its symbol.
    pub function: Cow<'a, str>,
    /// How often the place ran, when a profile says so.
    pub hotness: Option<u64>,
    /// The message, in pieces.
    pub args: Vec<Arg<'a>>,
    /// Set only in the output of a diff.
    pub change: Option<Change>,
}

impl<'a> Remark<'a> {
    /// A remark without a place, hotness or message.
    pub fn new(
        kind: Kind,
        pass: impl Into<Cow<'a, str>>,
        name: impl Into<Cow<'a, str>>,
        function: impl Into<Cow<'a, str>>,
    ) -> Self {
        Self {
            kind,
            pass: pass.into(),
            name: name.into(),
            location: None,
            function: function.into(),
            hotness: None,
            args: Vec::new(),
            change: None,
        }
    }

    /// The values of the arguments, joined.
    pub fn message(&self) -> String {
        self.args.iter().map(|arg| &*arg.value).collect()
    }

    /// Records that the hotness is an estimate, in an argument that adds nothing to the message.
    pub fn mark_inexact(&mut self) {
        self.args.push(Arg::new(INEXACT_KEY, ""));
    }

    /// Whether the hotness is marked as an estimate.
    pub fn is_inexact(&self) -> bool {
        self.arg(INEXACT_KEY).is_some()
    }

    /// The first argument with this key.
    pub fn arg(&self, key: &str) -> Option<&Arg<'a>> {
        self.args.iter().find(|arg| arg.key == key)
    }
}

/// The six YAML tags of a remark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// An optimisation was applied.
    Passed,
    /// An optimisation was not applied.
    Missed,
    /// A fact about the code.
    Analysis,
    /// A loop was not vectorised because that would reorder floating-point operations.
    AnalysisFpCommute,
    /// A loop was not vectorised because pointers may alias.
    AnalysisAliasing,
    /// An optimisation that the source asked for was not applied.
    Failure,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 6] = [
        Self::Passed,
        Self::Missed,
        Self::Analysis,
        Self::AnalysisFpCommute,
        Self::AnalysisAliasing,
        Self::Failure,
    ];

    /// The YAML tag, without its `!`.
    pub fn tag(self) -> &'static str {
        match self {
            Self::Passed => "Passed",
            Self::Missed => "Missed",
            Self::Analysis => "Analysis",
            Self::AnalysisFpCommute => "AnalysisFPCommute",
            Self::AnalysisAliasing => "AnalysisAliasing",
            Self::Failure => "Failure",
        }
    }

    /// `Passed`, `Missed` or `Analysis`: the kind that this one is a case of.
    pub fn family(self) -> Self {
        match self {
            Self::Passed => Self::Passed,
            Self::Missed | Self::Failure => Self::Missed,
            Self::Analysis | Self::AnalysisFpCommute | Self::AnalysisAliasing => Self::Analysis,
        }
    }
}

/// A place in the source. Lines and columns start at 1; 0 stands for the whole file or line.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location<'a> {
    /// The path as the compiler was given it.
    pub file: Cow<'a, str>,
    /// The line.
    pub line: u32,
    /// The column, in bytes.
    pub column: u32,
}

impl<'a> Location<'a> {
    /// The place `file:line:column`.
    pub fn new(file: impl Into<Cow<'a, str>>, line: u32, column: u32) -> Self {
        Self {
            file: file.into(),
            line,
            column,
        }
    }
}

impl fmt::Display for Location<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// A piece of a remark's message. Its key lets tools find it; keys may repeat.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arg<'a> {
    /// What the value is, such as `Callee` or `Cost`; `String` for mere words. Never `DebugLoc`.
    pub key: Cow<'a, str>,
    /// The text shown. Numbers are text too.
    pub value: Cow<'a, str>,
    /// The place that the value stands for. Viewers link to it.
    pub location: Option<Location<'a>>,
}

impl<'a> Arg<'a> {
    /// A named value.
    pub fn new(key: impl Into<Cow<'a, str>>, value: impl Into<Cow<'a, str>>) -> Self {
        Self {
            key: key.into(),
            value: value.into(),
            location: None,
        }
    }

    /// The words between values.
    pub fn text(words: impl Into<Cow<'a, str>>) -> Self {
        Self::new("String", words)
    }

    /// The same argument, standing for `location`.
    #[must_use]
    pub fn at(mut self, location: Location<'a>) -> Self {
        self.location = Some(location);
        self
    }
}

/// The side of a diff that a remark is on: the YAML key `Added`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Change {
    /// Only in the old build.
    Removed,
    /// Only in the new build.
    Added,
}
