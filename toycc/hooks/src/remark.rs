//! Remarks: what a pass did, missed or found, at a place in the source. The model is LLVM's.

use std::fmt::{Display, Write};

use cranelift_codegen::ir::Block;

use crate::source::{InstanceId, Location, NodeCopy, Origins, Place};
use crate::source::{SourceFunctionId, SourceProgram};
use crate::{BlockWeights, Weight};

/// The key of plain text.
const TEXT: &str = "String";
/// Room for most messages, so that the list does not regrow.
const USUAL_ARGUMENTS: usize = 12;

/// Collects the remarks about one function.
#[derive(Debug, Default)]
pub struct Remarks {
    pub(crate) enabled: bool,
    pub(crate) list: Vec<Remark>,
}

impl Remarks {
    /// Whether anybody reads remarks.
    pub fn enabled(&self) -> bool {
        self.enabled
    }

    /// Adds a remark, which is built only if somebody reads remarks.
    pub fn emit(&mut self, build: impl FnOnce() -> Remark) {
        if self.enabled {
            self.list.push(build());
        }
    }
}

/// What sort of news a remark brings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RemarkKind {
    /// An optimisation was made.
    Passed,
    /// One was not, or the code pays a cost.
    Missed,
    /// A fact about the code.
    Analysis,
}

/// One remark. Its message is the values of its arguments, joined.
///
/// ```
/// use toycc_hooks::{Remark, RemarkKind};
///
/// let remark = Remark::new(RemarkKind::Analysis, "traps", "Count").value("NumTraps", 3).text(" traps");
/// assert_eq!(remark.message(), "3 traps");
/// ```
#[derive(Clone, Debug)]
pub struct Remark {
    /// What sort of news it brings.
    pub kind: RemarkKind,
    /// The pass that makes it, which `-Rpass` matches.
    pub pass: &'static str,
    /// Identifies it within the pass.
    pub name: &'static str,
    /// Where it points. The host fills in the function's own place if there is none.
    pub location: Option<Location>,
    /// The inlined calls that lead to `location`, innermost first. The host fills this in.
    pub inlined_at: Vec<InlinedCall>,
    /// How often the code ran. With a profile, the host fills this in if there is none: from the
    /// remark's block or node, or else from the function's entry.
    pub hotness: Option<Weight>,
    /// The parts of the message.
    pub arguments: Vec<RemarkArgument>,
    anchor: Anchor,
}

#[derive(Clone, Copy, Debug)]
enum Anchor {
    Entry,
    Block(Block),
    Node(NodeCopy),
}

/// A part of a remark's message.
#[derive(Clone, Debug)]
pub struct RemarkArgument {
    /// What the value is, such as `Callee`; plain text is `String`.
    pub key: &'static str,
    /// The text.
    pub value: String,
    /// A place that the text links to.
    pub place: Option<Place>,
}

/// A call that was inlined.
#[derive(Clone, Copy, Debug)]
pub struct InlinedCall {
    /// The function that was called.
    pub callee: SourceFunctionId,
    /// The function that holds the call.
    pub caller: SourceFunctionId,
    /// The call.
    pub place: Place,
}

impl Remark {
    /// A remark about the whole function, with no message yet.
    pub fn new(kind: RemarkKind, pass: &'static str, name: &'static str) -> Self {
        Self {
            kind,
            pass,
            name,
            location: None,
            inlined_at: Vec::new(),
            hotness: None,
            arguments: Vec::with_capacity(USUAL_ARGUMENTS),
            anchor: Anchor::Entry,
        }
    }

    /// Points the remark at a place.
    pub fn at(mut self, location: impl Into<Option<Location>>) -> Self {
        self.location = location.into();
        self
    }

    /// Makes the remark as hot as a block.
    pub fn in_block(mut self, block: Block) -> Self {
        self.anchor = Anchor::Block(block);
        self
    }

    /// Makes the remark as hot as a source node.
    pub fn in_node(mut self, node: NodeCopy) -> Self {
        self.anchor = Anchor::Node(node);
        self
    }

    /// Appends plain text.
    pub fn text(mut self, text: impl Display) -> Self {
        match self.arguments.last_mut() {
            Some(last) if last.key == TEXT && last.place.is_none() => {
                write!(last.value, "{text}").expect("a string accepts any write");
                self
            }
            _ => self.value(TEXT, text),
        }
    }

    /// Appends a value that tools can find by its key.
    pub fn value(self, key: &'static str, value: impl Display) -> Self {
        self.link(key, value, None)
    }

    /// Appends a value that links to a place.
    pub fn link(mut self, key: &'static str, value: impl Display, place: Option<Place>) -> Self {
        let value = value.to_string();
        self.arguments.push(RemarkArgument { key, value, place });
        self
    }

    /// The message.
    pub fn message(&self) -> String {
        self.arguments
            .iter()
            .map(|argument| &*argument.value)
            .collect()
    }

    /// Fills in what the remark's author left to the host.
    pub(crate) fn fill_defaults(
        &mut self,
        program: &SourceProgram,
        origins: &Origins,
        weights: Option<&BlockWeights>,
    ) {
        let Some(root) = origins.instances.get(InstanceId::ROOT) else {
            return;
        };
        let location = *self.location.get_or_insert(Location {
            place: program.functions[root.function].place,
            instance: InstanceId::ROOT,
        });
        let mut instance = location.instance;
        while let Some(call) = origins.instances[instance].inlined_at {
            if let Some(place) = origins.get_call_place(program, instance) {
                self.inlined_at.push(InlinedCall {
                    callee: origins.instances[instance].function,
                    caller: origins.instances[call.instance].function,
                    place,
                });
            }
            instance = call.instance;
        }
        if let Some(weights) = weights.filter(|weights| weights.is_measured()) {
            let weight = match self.anchor {
                Anchor::Entry => weights.entry(),
                Anchor::Block(block) => weights.block(block),
                Anchor::Node(node) => weights.get_node_weight(program, origins, node),
            };
            self.hotness.get_or_insert(weight);
        }
    }
}
