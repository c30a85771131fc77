//! Removes the nodes that only the shape of the syntax asked for. Each node left will cost a
//! Cranelift block and a line of the profile.

use cranelift_entity::{PrimaryMap, SecondaryMap};
use toycc_hooks::source::NodeId;

use super::body::{End, Node};

type Nodes = PrimaryMap<NodeId, Node>;

/// Leaves the nodes numbered as in `order`.
pub fn simplify_graph(nodes: &mut Nodes, order: &[NodeId]) {
    bypass_empty(nodes, order);
    let mut kept = worth_keeping(nodes, order);
    merge_chains(nodes, order, &mut kept);

    let order = order.iter().copied().filter(|&node| kept[node]);
    let mut renumbered = SecondaryMap::with_default(NodeId::ENTRY);
    let mut tidied = Nodes::with_capacity(order.clone().count());
    for node in order {
        renumbered[node] = tidied.push(std::mem::take(&mut nodes[node]));
    }
    for successor in tidied.values_mut().flat_map(|node| &mut node.successors) {
        *successor = renumbered[*successor];
    }
    *nodes = tidied;
}

fn bypass_empty(nodes: &mut Nodes, order: &[NodeId]) {
    // Backwards, so that a chain of forward jumps resolves in one pass. An empty loop stays.
    let mut destination: PrimaryMap<NodeId, NodeId> = nodes.keys().collect();
    for &id in order.iter().rev() {
        let node = &nodes[id];
        if matches!(node.end, End::Jump) && node.statements.is_empty() && node.code.is_empty() {
            destination[id] = destination[node.successors[0]];
        }
    }
    let mut listed_by = SecondaryMap::<NodeId, Option<NodeId>>::new();
    for (id, node) in nodes.iter_mut().filter(|(_, node)| node.call().is_none()) {
        for &successor in &node.successors {
            listed_by[successor] = Some(id);
        }
        // Two edges to one node could not be told apart, so the second keeps its empty node.
        for successor in &mut node.successors {
            if listed_by[destination[*successor]].replace(id) != Some(id) {
                *successor = destination[*successor];
            }
        }
    }
}

/// The statements, even those that nothing leads to, and whatever can follow one.
fn worth_keeping(nodes: &Nodes, order: &[NodeId]) -> SecondaryMap<NodeId, bool> {
    let mut kept = SecondaryMap::with_capacity(nodes.len());
    let mut pending: Vec<_> = order
        .iter()
        .copied()
        .filter(|&node| !nodes[node].statements.is_empty())
        .collect();
    while let Some(node) = pending.pop() {
        if !std::mem::replace(&mut kept[node], true) {
            pending.extend(&nodes[node].successors);
        }
    }
    kept
}

fn merge_chains(nodes: &mut Nodes, order: &[NodeId], kept: &mut SecondaryMap<NodeId, bool>) {
    let mut predecessors = SecondaryMap::<NodeId, u32>::with_capacity(nodes.len());
    for &node in order.iter().filter(|&&node| kept[node]) {
        for &successor in &nodes[node].successors {
            predecessors[successor] += 1;
        }
    }
    for &id in order {
        while kept[id]
            && let (End::Jump, &[next]) = (&nodes[id].end, &nodes[id].successors[..])
            && predecessors[next] == 1
            && next != id
        {
            let tail = std::mem::take(&mut nodes[next]);
            let node = &mut nodes[id];
            node.statements.extend(tail.statements);
            node.code.extend(tail.code);
            (node.end, node.position, node.successors) = (tail.end, tail.position, tail.successors);
            kept[next] = false;
        }
    }
}
