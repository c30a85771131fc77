//! Remarks on the shape of a function's code.

use toycc_hooks::source::{InstanceId, Location, NodeCopy, NodeId, SourceFunctionId};
use toycc_hooks::{Remark, RemarkKind};

use super::copies::{Graph, RunId};
use super::counted::trip_count;
use super::estimate::Counts;
use super::inline::{Decision, Obstacle};
use super::loops::Loops;
use crate::flow::body::End;
use crate::text::files::Position;

/// What a remark points at.
pub enum Subject {
    /// A run's first statement, or else its condition, as in the header of a loop.
    Start(RunId),
    /// The branch that ends a run.
    Branch(RunId),
}

/// Reports the profile, the loops and the cold code, before any pass has copied them.
pub fn describe_graph(graph: &mut Graph) {
    if !graph.plan.options.remarks {
        return;
    }
    let loops = graph.loops();
    if let Some(counts) = graph.plan.get_counts(graph.get_function(loops.order[0])) {
        let remark = Remark::new(RemarkKind::Passed, "pgo", "ProfileUsed");
        let remark = remark.text("laid out and optimised by its profile (entries=");
        graph.remarks.push(
            remark
                .value("EntryCount", counts.get_node_count(NodeId::ENTRY))
                .text(")"),
        );
    }
    for header in loops.headers() {
        describe_loop(graph, &loops, header);
    }
    for &run in &loops.order {
        if graph.runs[run].cold && loops.iter_entries(run).any(|from| !graph.runs[from].cold) {
            describe_cold(graph, run);
        }
    }
}

fn describe_loop(graph: &mut Graph, loops: &Loops<RunId>, header: RunId) {
    let fixed = loops
        .get_members(header)
        .and_then(|members| trip_count(graph, loops, header, &members));
    let measured = Counts::of(graph.plan.program, graph.get_function(header)).and_then(|counts| {
        let taken = |run: RunId, requested: &dyn Fn(RunId) -> bool| -> f64 {
            let edges = graph.runs[run]
                .successors
                .iter()
                .enumerate()
                .filter(|edge| requested(*edge.1));
            edges
                .map(|(index, _)| counts.get_edge_count(graph.runs[run].last, index))
                .sum()
        };
        let tests = counts.get_node_count(graph.runs[header].first);
        let repeats: f64 = loops
            .iter_latches(header)
            .map(|latch| taken(latch, &|next| next == header))
            .sum();
        // A test at the top runs once more than the body does.
        let tested_at_top = loops.iter_latches(header).all(|latch| latch != header);
        let refusals = taken(header, &|next| {
            tested_at_top && !loops.contains(header, next)
        });
        (tests > repeats).then(|| (tests - repeats, (tests - refusals) / (tests - repeats)))
    });
    graph.add_remark(Subject::Start(header), || {
        let mut remark = Remark::new(RemarkKind::Analysis, "loop", "TripCount")
            .text("loop at depth ")
            .value("Depth", loops.get_depth(header));
        if let Some(trips) = fixed {
            remark = remark
                .text(", counted to ")
                .value("TripCount", trips)
                .text(" trips");
        }
        match measured {
            Some((entries, average)) => remark
                .text(", measured at ")
                .value("AverageTripCount", format!("{average:.1}"))
                .text(" trips on average (entries=")
                .value("Entries", entries)
                .text(")"),
            None if fixed.is_none() => {
                remark.text(", with a trip count that is not a known constant")
            }
            None => remark,
        }
    });
}

fn describe_cold(graph: &mut Graph, run: RunId) {
    let count = graph
        .plan
        .get_counts(graph.get_function(run))
        .map(|counts| counts.get_node_count(graph.runs[run].first));
    let remark = Remark::new(RemarkKind::Passed, "block-placement", "ColdBlock");
    graph.add_remark(Subject::Start(run), || match count {
        Some(count) => remark
            .text("moved out of line: it ran far less than the code around it (count=")
            .value("Count", count)
            .text(")"),
        None => remark.text("moved out of line: it leads to a call that never returns"),
    });
}

impl Graph<'_> {
    pub fn place_remark(&self, remark: Remark, at: NodeCopy, position: Position) -> Remark {
        let place = self.plan.program.module.files.get_location(position);
        remark
            .at(Location {
                place,
                instance: at.instance,
            })
            .in_node(at)
    }

    /// Adds a remark, which is built only if remarks are wanted.
    pub(super) fn add_remark(&mut self, subject: Subject, build: impl FnOnce() -> Remark) {
        if !self.plan.options.remarks {
            return;
        }
        let (run, node, position) = match subject {
            Subject::Branch(run) => (run, self.runs[run].last, self.last_node(run).position),
            Subject::Start(run) => {
                let (body, first) = (self.get_body(run), self.runs[run].first);
                let node = &body.nodes[first];
                let first_op = node.ops().next().filter(|_| matches!(node.end, End::Jump));
                let position = first_op.map_or(node.position, |op| body.ops[op].position);
                (run, first, *node.statements.first().unwrap_or(&position))
            }
        };
        let at = NodeCopy {
            instance: self.runs[run].instance,
            node,
        };
        self.remarks.push(self.place_remark(build(), at, position));
    }

    pub(super) fn explain_inlining(
        &mut self,
        site: NodeCopy,
        callee: SourceFunctionId,
        decision: Decision,
    ) {
        if !self.plan.options.remarks {
            return;
        }
        let (kind, name, verb) = match decision.obstacle {
            _ if decision.inlines() => (RemarkKind::Passed, "Inlined", "' inlined into '"),
            None => (RemarkKind::Missed, "TooCostly", "' not inlined into '"),
            Some(_) => (RemarkKind::Missed, "NeverInline", "' not inlined into '"),
        };
        let link = |remark: Remark, key, function: SourceFunctionId| {
            let function = &self.plan.program.source.functions[function];
            remark.link(key, &function.name, Some(function.place))
        };
        let remark = link(
            Remark::new(kind, "inline", name).text("'"),
            "Callee",
            callee,
        )
        .text(verb);
        let remark = link(remark, "Caller", self.instances[InstanceId::ROOT].function);
        let (threshold, reason) = decision.site.threshold();
        let remark = match decision.obstacle {
            Some(Obstacle::Recursion) => {
                remark.text("' because ").value("Reason", "it is recursive")
            }
            Some(Obstacle::Frame) => remark
                .text("' because ")
                .value("Reason", "its local variables need too much stack"),
            None => remark
                .text(if decision.inlines() {
                    "' with (cost="
                } else {
                    "' because too costly to inline (cost="
                })
                .value("Cost", decision.cost)
                .text(", threshold=")
                .value("Threshold", threshold)
                .text("), the threshold for ")
                .value("Reason", reason),
        };
        let call = &self
            .plan
            .get_function(self.instances[site.instance].function)
            .body
            .nodes[site.node];
        self.remarks
            .push(self.place_remark(remark, site, call.position));
    }
}
