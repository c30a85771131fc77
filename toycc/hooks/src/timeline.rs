//! Takes the time and memory readings around phases, stages and Cranelift's inner passes.

use std::any::Any;
use std::borrow::Cow;
use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use cranelift_codegen::timing::{self, Pass, Profiler};

use crate::heap::{HeapSnapshot, Scope};

/// A stretch of the compiler's work.
#[derive(Clone, Debug)]
pub struct Span {
    /// The phase, stage or pass.
    pub name: Cow<'static, str>,
    /// How many of the same function's spans enclose it; 0 for a phase.
    pub depth: u32,
    /// 0 for the thread that drives the compiler; workers count from 1.
    pub thread: u32,
    /// When it began.
    pub start: Instant,
    /// What it took, with everything inside it.
    pub cost: Cost,
}

/// What a span took. The heap figures are 0 without [`Needs::MEMORY`](crate::Needs::MEMORY).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// Wall time.
    pub wall: Duration,
    /// Bytes allocated, whether or not they were freed again.
    pub allocated_bytes: u64,
    /// How far the heap rose above its size at the start.
    pub peak_bytes: u64,
    /// The largest that the whole heap had been by the end.
    pub process_peak_bytes: u64,
}

impl Span {
    /// The reading goes to [`end`](Self::end).
    pub(crate) fn begin(
        name: Cow<'static, str>,
        depth: u32,
        thread: u32,
        scope: Scope,
    ) -> (Self, Option<HeapSnapshot>) {
        let heap = HeapSnapshot::begin(scope);
        (
            Self {
                name,
                depth,
                thread,
                start: Instant::now(),
                cost: Cost::default(),
            },
            heap,
        )
    }

    pub(crate) fn end(&mut self, heap: Option<HeapSnapshot>) {
        self.cost.wall = self.start.elapsed();
        if let Some(heap) = heap {
            heap.end(&mut self.cost);
        }
    }
}

thread_local! {
    /// An empty list for the next function, since a block of its size is slow to allocate.
    static SPARE: Cell<Vec<Span>> = const { Cell::new(Vec::new()) };
}

/// Takes back the spans of a function that has ended.
pub(crate) fn recycle_spans(mut spans: Vec<Span>) {
    spans.clear();
    SPARE.set(spans);
}

/// Records the spans of one function, on the thread that compiles it.
pub(crate) struct Recorder(Option<Rc<Recording>>);

struct Recording {
    thread: u32,
    spans: RefCell<Vec<Span>>,
    open: RefCell<Vec<(usize, Option<HeapSnapshot>)>>,
    /// The compiler's own profiler, which goes on hearing of every pass.
    chained: OnceCell<RefCell<Box<dyn Profiler>>>,
}

impl Recorder {
    pub fn off() -> Self {
        Self(None)
    }

    /// Opens the span of the whole function.
    pub fn start() -> Self {
        let mut spans = SPARE.take();
        spans.reserve(24);
        let recording = Rc::new(Recording {
            #[cfg(feature = "parallel")]
            thread: rayon::current_thread_index().map_or(0, |index| index as u32 + 1),
            #[cfg(not(feature = "parallel"))]
            thread: 0,
            spans: RefCell::new(spans),
            open: RefCell::new(Vec::with_capacity(8)),
            chained: OnceCell::new(),
        });
        let previous = timing::set_thread_profiler(Box::new(PassProfiler(recording.clone())));
        recording.chained.get_or_init(|| RefCell::new(previous));
        recording.begin("function");
        Self(Some(recording))
    }

    /// Opens a span, until the guard is dropped.
    pub fn open_span(&self, name: &'static str) -> Option<SpanGuard> {
        self.0
            .as_ref()
            .map(|recording| SpanGuard::begin(recording, name))
    }

    pub fn finish(self) -> Vec<Span> {
        self.0.as_ref().map_or(Vec::new(), |recording| {
            recording.end();
            recording.spans.take()
        })
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if let Some(chained) = self
            .0
            .as_ref()
            .and_then(|recording| recording.chained.get())
        {
            timing::set_thread_profiler(chained.replace(Box::new(timing::DefaultProfiler)));
        }
    }
}

impl Recording {
    fn begin(&self, name: &'static str) {
        let (mut spans, mut open) = (self.spans.borrow_mut(), self.open.borrow_mut());
        let (span, heap) = Span::begin(name.into(), open.len() as u32, self.thread, Scope::Thread);
        open.push((spans.len(), heap));
        spans.push(span);
    }

    fn end(&self) {
        let (index, heap) = self.open.borrow_mut().pop().expect("spans nest");
        self.spans.borrow_mut()[index].end(heap);
    }
}

pub(crate) struct SpanGuard(Rc<Recording>);

impl SpanGuard {
    fn begin(recording: &Rc<Recording>, name: &'static str) -> Self {
        recording.begin(name);
        Self(recording.clone())
    }
}

impl Drop for SpanGuard {
    fn drop(&mut self) {
        self.0.end();
    }
}

struct PassProfiler(Rc<Recording>);

impl Profiler for PassProfiler {
    fn start_pass(&self, pass: Pass) -> Box<dyn Any> {
        let chained = self.0.chained.get().expect("set before any pass starts");
        let token = chained.borrow().start_pass(pass);
        // A pass outside every stage is an observer's own analysis, not the compiler's work.
        match pass_name(pass).filter(|_| self.0.open.borrow().len() > 1) {
            Some(name) => Box::new((SpanGuard::begin(&self.0, name), token)),
            None => token,
        }
    }
}

fn pass_name(pass: Pass) -> Option<&'static str> {
    Some(match pass {
        Pass::compile | Pass::None => return None,
        Pass::verifier => "verify",
        Pass::flowgraph => "flowgraph",
        Pass::domtree => "domtree",
        Pass::loop_analysis => "loop_analysis",
        Pass::egraph => "egraph",
        Pass::unreachable_code => "unreachable_code",
        Pass::remove_constant_phis => "remove_constant_phis",
        Pass::canonicalize_nans => "canonicalize_nans",
        Pass::layout_renumber => "layout_renumber",
        Pass::vcode_lower => "lower",
        Pass::regalloc => "regalloc",
        Pass::regalloc_checker => "regalloc_checker",
        Pass::vcode_emit => "emit",
        Pass::vcode_emit_finish => "emit_finish",
        other => other.description(),
    })
}
