//! Errors: a [`Diagnostic`] holds spans while the front end runs, and an [`Error`] holds the source
//! lines that they point at, drawn as rustc draws them.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::text::files::{Files, Span};

pub(crate) type Fallible<T> = Result<T, Box<Diagnostic>>;

/// Something wrong at a place in the source.
#[derive(Debug)]
pub(crate) struct Diagnostic {
    message: String,
    span: Span,
    earlier: Option<Span>,
    help: Option<String>,
}

impl Diagnostic {
    pub fn new(span: Span, message: impl Into<String>) -> Box<Self> {
        Box::new(Self {
            message: message.into(),
            span,
            earlier: None,
            help: None,
        })
    }

    /// A construct that C has and Toy leaves out.
    pub fn outside_toy(span: Span, construct: impl fmt::Display) -> Box<Self> {
        Self::new(span, format!("{construct} is not part of Toy"))
    }

    /// Points also at the declaration that this one clashes with.
    pub fn with_earlier_span(mut self: Box<Self>, earlier: Span) -> Box<Self> {
        self.earlier = Some(earlier);
        self
    }

    pub fn with_help(mut self: Box<Self>, help: impl Into<String>) -> Box<Self> {
        self.help = Some(help.into());
        self
    }

    pub fn locate_error(self, files: &Files) -> Error {
        let mut excerpts = vec![Excerpt::new(files, self.span)];
        excerpts.extend(self.earlier.map(|span| Excerpt::new(files, span)));
        Error {
            message: self.message,
            excerpts,
            help: self.help,
        }
    }
}

pub(crate) fn fail_at<T>(span: Span, message: impl Into<String>) -> Fallible<T> {
    Err(Diagnostic::new(span, message))
}

pub(crate) fn reject_construct<T>(span: Span, construct: impl fmt::Display) -> Fallible<T> {
    Err(Diagnostic::outside_toy(span, construct))
}

/// Why a program was rejected. `Display` gives [`Error::render_report`] without colour.
#[derive(Debug)]
pub struct Error {
    message: String,
    excerpts: Vec<Excerpt>,
    help: Option<String>,
}

/// Whether [`Error::render_report`] writes terminal colours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Text only.
    Plain,
    /// With ANSI colours.
    Coloured,
}

#[derive(Debug)]
struct Excerpt {
    path: String,
    line: usize,
    text: String,
    marked: Range<usize>,
}

impl Excerpt {
    fn new(files: &Files, span: Span) -> Self {
        let file = files.find_file(span.start);
        let (line, column) = file.line_and_column(span.start);
        let text = file.line_text(line).to_owned();
        let start = (column as usize - 1).min(text.len());
        let length = span.end.saturating_sub(span.start) as usize;
        let marked = start..text.floor_char_boundary(start + length);
        Self {
            path: file.path.display().to_string(),
            line: line as usize,
            text,
            marked,
        }
    }
}

impl Error {
    pub(crate) fn without_location(message: impl fmt::Display) -> Self {
        Self {
            message: message.to_string(),
            excerpts: Vec::new(),
            help: None,
        }
    }

    /// The whole report, from `error:` to the source line, with no final newline.
    pub fn render_report(&self, style: Style) -> String {
        let mut group = Group::with_title(Level::ERROR.primary_title(&self.message));
        for (index, excerpt) in self.excerpts.iter().enumerate() {
            let marked = excerpt.marked.clone();
            let mark = match index {
                0 => AnnotationKind::Primary.span(marked),
                _ => AnnotationKind::Context
                    .span(marked)
                    .label("the earlier one is here"),
            };
            let snippet = Snippet::source(&excerpt.text).path(&excerpt.path);
            group = group.element(snippet.line_start(excerpt.line).annotation(mark));
        }
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(help));
        }
        match style {
            Style::Plain => Renderer::plain().render(&[group]),
            Style::Coloured => Renderer::styled().render(&[group]),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.render_report(Style::Plain))
    }
}

impl std::error::Error for Error {}
