//! Describes a function's counter plan: in brief as a remark, and in full for `-dcounter-plan`.

use toycc_hooks::{Remark, RemarkKind};
use toyprof_format::{Counting, EdgeId, EdgeKind, Entry, FlowGraph, FunctionPlan};

use super::plan::{FunctionGraph, Plan};

pub fn describe_plan(name: &str, function_graph: &FunctionGraph, plan: &Plan) -> Remark {
    // The entry and each return are edges too, as in Knuth's formulation.
    let edges = function_graph
        .graph
        .edges
        .iter()
        .filter(|edge| !matches!(edge.kind, EdgeKind::Body | EdgeKind::Call))
        .count();
    let start = |kind| {
        Remark::new(RemarkKind::Analysis, "instrument", kind)
            .text("`")
            .value("Function", name)
            .text("` has ")
            .value("NumEdges", edges)
            .text(" edges and ")
    };
    let (counters, edge_pairs) = match &plan.counting {
        Counting::Paths { paths, .. } => {
            return start("PathCounters")
                .value("NumCounters", paths)
                .text(" paths, each with a counter");
        }
        Counting::Edges {
            counters,
            edge_pairs,
            ..
        } => (counters.len(), edge_pairs.len()),
    };
    let techniques = plan.techniques;
    let mut remark = start("Counters")
        .value("NumCounters", counters)
        .text(if counters == 1 {
            " counter"
        } else {
            " counters"
        });
    if techniques.by_variables > 0 {
        remark = remark
            .text(", ")
            .value("NumFromLoopVariables", techniques.by_variables)
            .text(" read from a loop's own variable");
    }
    if techniques.in_registers > 0 {
        remark = remark
            .text(", ")
            .value("NumInRegisters", techniques.in_registers)
            .text(" held in a register");
    }
    remark = remark.text("; the rest are derived from the conservation of flow");
    if techniques.from_callers {
        remark = remark.text(" and from its callers' counts");
    }
    if edge_pairs > 0 {
        remark = remark
            .text("; ")
            .value("NumCopiedBranches", edge_pairs)
            .text(if edge_pairs == 1 {
                " copied branch needs none"
            } else {
                " copied branches need none"
            });
    }
    match function_graph
        .graph
        .edges
        .iter()
        .filter(|edge| edge.kind == EdgeKind::Fake)
        .count()
    {
        0 => remark,
        fake => remark
            .text("; ")
            .value("NumFakeEdges", fake)
            .text(" of the edges are for calls or traps that may not return"),
    }
}

/// One line for each node of `plan`, and one for each counter and each edge that needs none.
pub fn format_plan(name: &str, plan: &FunctionPlan) -> String {
    let mut lines = vec![format!(
        "counter plan of `{}`",
        toyprof_data::display::escape_controls(name)
    )];
    for (index, node) in plan.nodes.iter().enumerate() {
        lines.push(format!(
            "  node{index}: source node {} of instance {}{}; successors {:?}",
            node.origin.node,
            node.origin.instance,
            if node.calls { "; ends in a call" } else { "" },
            node.successors
        ));
    }
    let graph = FlowGraph::new(&plan.nodes);
    let format_edge = |id: EdgeId| {
        let edge = graph.edges[id.index()];
        match edge.kind {
            EdgeKind::Body => format!("node{}", edge.from.node()),
            _ => format!("node{} -> node{}", edge.from.node(), edge.to.node()),
        }
    };
    match &plan.counting {
        Counting::Paths { paths, .. } => {
            lines.push(format!("  {paths} paths, each with a counter"))
        }
        Counting::Edges {
            entry,
            counters,
            edge_pairs,
        } => {
            for (index, counter) in counters.iter().enumerate() {
                let method = match counter.formula {
                    Some(_) => ", solved from an induction variable",
                    None => "",
                };
                lines.push(format!(
                    "  counter{index}: {}{method}",
                    format_edge(counter.edge)
                ));
            }
            lines.extend(edge_pairs.iter().map(|pair| {
                format!(
                    "  {} is added to {}",
                    format_edge(pair.dropped),
                    format_edge(pair.kept)
                )
            }));
            if *entry == Entry::Callers {
                lines.push("  the number of calls is solved from the callers".to_owned());
            }
        }
    }
    lines.join("\n")
}
