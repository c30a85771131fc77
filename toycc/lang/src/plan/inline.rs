//! Chooses the calls to inline, callees first, by the size that each would add.

use cranelift_entity::SecondaryMap;
use toycc_hooks::source::{NodeId, Reach, SourceFunctionId};

use super::Plan;
use crate::flow::body::{Action, Body, End, Node};

/// A caller takes only the smallest callees once it has grown by this much.
const MAX_GROWTH: u32 = 1500;
/// Stack frames add up, and a recursive caller pays for them at every level.
const MAX_FRAME_BYTES: u64 = 512;

#[derive(Clone, Copy)]
pub struct Decision {
    pub cost: u32,
    pub site: Site,
    pub obstacle: Option<Obstacle>,
}

/// What sets a call's threshold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Site {
    NeverRan,
    Cold,
    CallerFull,
    Ordinary,
    DeclaredInline,
    InLoop,
    OnlyCall,
    OnlyCallInLoop,
    Hot,
    Recursive,
    HotRecursive,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    Recursion,
    Frame,
}

impl Site {
    /// The greatest cost that is inlined here, and how a remark describes the call.
    pub fn threshold(self) -> (u32, &'static str) {
        // About what a call itself costs.
        const FREE: u32 = 12;
        match self {
            Self::NeverRan => (FREE, "a call that never ran in the profile"),
            Self::Cold => (FREE, "a call on the way to the program's end"),
            Self::CallerFull => (FREE, "a caller that has grown to its limit"),
            Self::Ordinary => (30, "a call outside any loop"),
            Self::DeclaredInline => (80, "a function declared inline"),
            Self::InLoop => (120, "a call in a loop"),
            Self::OnlyCall => (120, "a function's only call"),
            Self::OnlyCallInLoop => (600, "a function's only call, in a loop"),
            Self::Hot => (400, "a call that is hot in the profile"),
            Self::Recursive => (60, "all of a function's recursive calls together"),
            Self::HotRecursive => (600, "all of a function's hot recursive calls together"),
        }
    }
}

impl Decision {
    pub fn inlines(self) -> bool {
        self.obstacle.is_none() && self.cost <= self.site.threshold().0
    }
}

pub fn decide_inlining(plan: &mut Plan) {
    let module = &plan.program.module;
    let mut call_sites = SecondaryMap::<SourceFunctionId, u32>::new();
    for caller in module.functions.keys() {
        for (_, callee) in module.direct_calls(caller) {
            call_sites[callee] += 1;
            plan.functions[caller].calls_itself |= callee == caller;
        }
    }
    let mut started = SecondaryMap::<SourceFunctionId, bool>::new();
    for root in module.functions.keys() {
        if std::mem::replace(&mut started[root], true) {
            continue;
        }
        let mut path = vec![(root, module.direct_calls(root))];
        while let Some((caller, calls)) = path.last_mut() {
            match calls.find(|&(_, callee)| !std::mem::replace(&mut started[callee], true)) {
                Some((_, callee)) => path.push((callee, module.direct_calls(callee))),
                None => {
                    decide_calls(plan, *caller, &call_sites);
                    path.pop();
                }
            }
        }
    }
}

fn decide_calls(
    plan: &mut Plan,
    caller: SourceFunctionId,
    call_sites: &SecondaryMap<SourceFunctionId, u32>,
) {
    let body = &plan.get_function(caller).body;
    let mut calls: Vec<_> = plan.program.module.direct_calls(caller).collect();
    calls.sort_by_key(|&(node, _)| {
        let count = plan
            .get_counts(caller)
            .map(|counts| counts.get_node_count(node) as u64);
        std::cmp::Reverse((count, plan.functions[caller].estimates[node].loop_depth))
    });
    let (mut growth, mut frame_bytes) = (0, 0);
    for (node, callee) in calls {
        let inner = &plan.functions[callee];
        let site = match growth < MAX_GROWTH {
            true => classify_call_site(plan, caller, node, callee, call_sites[callee]),
            false => Site::CallerFull,
        };
        // A callee that has no size yet is still waiting for this caller to be decided.
        let obstacle = if inner.size == 0 || inner.calls_itself {
            Some(Obstacle::Recursion)
        } else {
            (frame_bytes + inner.frame_bytes > MAX_FRAME_BYTES).then_some(Obstacle::Frame)
        };
        let decision = Decision {
            cost: inner.size,
            site,
            obstacle,
        };
        if decision.inlines() {
            growth += inner.size;
            frame_bytes += inner.frame_bytes;
        }
        plan.functions[caller].decisions[node] = Some(decision);
    }
    let own: u32 = body
        .nodes
        .values()
        .map(|node| estimate_size(body, node))
        .sum();
    plan.functions[caller].size = own + growth;
    plan.functions[caller].frame_bytes = body.frame_bytes() + frame_bytes;
}

fn classify_call_site(
    plan: &Plan,
    caller: SourceFunctionId,
    node: NodeId,
    callee: SourceFunctionId,
    sites: u32,
) -> Site {
    let estimate = plan.functions[caller].estimates[node];
    let only_call = sites == 1 && plan.program.source.functions[callee].reach == Reach::Local;
    let count = plan
        .get_counts(caller)
        .map(|counts| counts.get_node_count(node));
    match (estimate.loop_depth > 0, only_call) {
        _ if count == Some(0.0) => Site::NeverRan,
        (true, true) => Site::OnlyCallInLoop,
        _ if count >= Some(plan.hot_count) => Site::Hot,
        (true, false) => Site::InLoop,
        _ if estimate.cold && count.is_none() => Site::Cold,
        (false, true) => Site::OnlyCall,
        _ if plan.program.module.symbols[plan.get_function(callee).symbol].inline => {
            Site::DeclaredInline
        }
        _ => Site::Ordinary,
    }
}

/// Roughly the machine instructions in a node, and at least one.
pub fn estimate_size(body: &Body, node: &Node) -> u32 {
    let ops = node.ops().map(|op| match body.ops[op].action {
        Action::Integer(_) | Action::Read(_) | Action::Write(..) | Action::Forget(_) => 0,
        Action::Result | Action::LocalAddress(_) | Action::Convert(..) => 0,
        Action::Copy { .. } | Action::Zero(..) => 4,
        _ => 1,
    });
    let end = match &node.end {
        End::Jump | End::Return(_) => 1,
        End::Branch(_) => 2,
        End::Switch(switch) => 4 + switch.cases.len() as u32,
        End::Call(call) => 3 + call.arguments.len() as u32,
    };
    // Operations that cost no instruction still cost compile time when there are very many.
    ops.sum::<u32>() + end + node.ops().count() as u32 / 16
}
