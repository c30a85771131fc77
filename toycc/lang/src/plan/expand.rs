//! Builds a function's first graph of copies, with an instance for each inlined call.
//!
//! Recursive calls are decided here, nearest first, since each copy brings more of them.

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use smallvec::SmallVec;
use toycc_hooks::source::{Instance, InstanceId, NodeCopy, NodeId, SourceFunctionId};

use super::Plan;
use super::copies::{Graph, Run, RunId};
use super::inline::{Decision, Obstacle, Site};
use crate::flow::body::End;

/// A hot recursive call is inlined if it runs on at least this share of the function's entries.
const LEAST_RECURSIVE_SHARE: f64 = 0.1;
/// A function that runs more nodes than this in a call spends little of its time on being called.
const MAX_NODES_PER_CALL: f64 = 30.0;

struct Expander<'a> {
    graph: Graph<'a>,
    instances: PrimaryMap<InstanceId, Expansion>,
    recursive_growth: u32,
}

#[derive(Default)]
struct Expansion {
    runs: SecondaryMap<NodeId, Option<RunId>>,
    returns_to: Option<RunId>,
    cold: bool,
    /// This instance's share of its function's counts.
    share: f64,
}

pub fn expand_calls<'a>(plan: &'a Plan, root: SourceFunctionId) -> Graph<'a> {
    let graph = Graph {
        plan,
        instances: PrimaryMap::new(),
        runs: PrimaryMap::new(),
        remarks: Vec::new(),
    };
    let mut expander = Expander {
        graph,
        instances: PrimaryMap::new(),
        recursive_growth: 0,
    };
    let whole = Expansion {
        share: 1.0,
        ..Expansion::default()
    };
    expander.instantiate_function(
        Instance {
            function: root,
            inlined_at: None,
        },
        whole,
    );
    let mut linked = 0;
    while linked < expander.graph.runs.len() {
        expander.link_run(RunId::new(linked));
        linked += 1;
    }
    expander.graph
}

impl Expander<'_> {
    fn instantiate_function(&mut self, instance: Instance, expansion: Expansion) -> RunId {
        self.instances.push(expansion);
        let instance = self.graph.instances.push(instance);
        self.run_at(NodeCopy {
            instance,
            node: NodeId::ENTRY,
        })
    }

    fn link_run(&mut self, id: RunId) {
        let Run {
            instance,
            last,
            cold,
            stops,
            ..
        } = self.graph.runs[id];
        if stops {
            return;
        }
        let (plan, node) = (self.graph.plan, self.graph.last_node(id));
        let mut successors: SmallVec<_> = node
            .successors
            .iter()
            .map(|&node| self.run_at(NodeCopy { instance, node }))
            .collect();
        if let End::Return(_) = node.end {
            successors.extend(self.instances[instance].returns_to);
        } else if let Some(function) = plan.program.module.get_callee(node) {
            let site = NodeCopy {
                instance,
                node: last,
            };
            let entries = plan
                .get_counts(function)
                .map(|counts| counts.get_node_count(NodeId::ENTRY));
            let share = entries.map_or(0.0, |entries| (self.get_count(site) / entries).min(1.0));
            let expansion = Expansion {
                returns_to: successors.pop(),
                cold,
                share,
                ..Expansion::default()
            };
            successors.push(self.instantiate_function(
                Instance {
                    function,
                    inlined_at: Some(site),
                },
                expansion,
            ));
        }
        self.graph.runs[id].successors = successors;
    }

    fn get_count(&self, at: NodeCopy) -> f64 {
        let counts = self
            .graph
            .plan
            .get_counts(self.graph.instances[at.instance].function);
        counts.map_or(0.0, |counts| {
            self.instances[at.instance].share * counts.get_node_count(at.node)
        })
    }

    fn run_at(&mut self, start: NodeCopy) -> RunId {
        let NodeCopy {
            instance,
            node: first,
        } = start;
        if let Some(run) = self.instances[instance].runs[first] {
            return run;
        }
        let (plan, function) = (self.graph.plan, self.graph.instances[instance].function);
        let (nodes, estimates) = (
            &plan.get_function(function).body.nodes,
            &plan.functions[function].estimates,
        );
        let (mut last, mut stops) = (first, false);
        while nodes[last].call().is_some()
            && !self.is_inlined(NodeCopy {
                instance,
                node: last,
            })
        {
            stops = plan.never_returns(&nodes[last]);
            if stops {
                break;
            }
            last = nodes[last].successors[0];
        }
        let run = self.graph.runs.push(Run {
            instance,
            first,
            last,
            successors: SmallVec::new(),
            likely: estimates[last].likely,
            cold: self.instances[instance].cold || estimates[first].cold,
            count: self.get_count(start),
            stops,
            select: None,
        });
        self.instances[instance].runs[first] = Some(run);
        run
    }

    fn is_inlined(&mut self, site: NodeCopy) -> bool {
        let (plan, caller) = (
            self.graph.plan,
            self.graph.instances[site.instance].function,
        );
        let Some(mut decision) = plan.functions[caller].decisions[site.node] else {
            return false;
        };
        let call = &plan.get_function(caller).body.nodes[site.node];
        let callee = plan
            .program
            .module
            .get_callee(call)
            .expect("only direct calls are decided");
        if decision.obstacle == Some(Obstacle::Recursion)
            && plan.functions[callee].frame_bytes == 0
            && let Some(kind) = self.recursive_site(site, callee)
        {
            let cost = self.recursive_growth + plan.functions[callee].size;
            decision = Decision {
                cost,
                site: kind,
                obstacle: None,
            };
            if decision.inlines() {
                self.recursive_growth = cost;
            }
        }
        self.graph.explain_inlining(site, callee, decision);
        decision.inlines()
    }

    fn recursive_site(&self, site: NodeCopy, callee: SourceFunctionId) -> Option<Site> {
        let root = self.graph.instances[InstanceId::ROOT].function;
        let entries = self.get_count(NodeCopy {
            instance: InstanceId::ROOT,
            node: NodeId::ENTRY,
        });
        let least_hot = self
            .graph
            .plan
            .hot_count
            .max(LEAST_RECURSIVE_SHARE * entries);
        let is_brief = self.graph.plan.functions[callee].nodes_per_call <= MAX_NODES_PER_CALL;
        if self.get_count(site) >= least_hot && entries >= self.graph.plan.hot_count && is_brief {
            Some(Site::HotRecursive)
        } else {
            (callee == root).then_some(Site::Recursive)
        }
    }
}
