//! The loops of a flow graph, found by collapsing them from the inside out (Tarjan, "Testing flow
//! graph reducibility", 1974). A second way into a loop is ignored, so for an irreducible graph the
//! answer is only a guide; nothing that must be correct depends on it.

use cranelift_entity::{EntityRef, SecondaryMap};
use smallvec::SmallVec;

pub struct Loops<N: EntityRef> {
    /// The nodes that the entry leads to, each before its successors except along back edges.
    pub order: Vec<N>,
    facts: SecondaryMap<N, Facts<N>>,
}

#[derive(Clone)]
struct Facts<N> {
    /// The node's place in `order`, from 1; 0 if it cannot be reached.
    rank: u32,
    /// The numbers, in order of discovery, of the node and all that the search found from it.
    subtree: std::ops::Range<u32>,
    predecessors: SmallVec<[N; 2]>,
    is_header: bool,
    /// The header of the nearest loop around it, other than the one that it heads.
    enclosing: Option<N>,
    depth: u32,
    /// Numbers, from 1, for the node and then for all that its loop holds. They answer `contains`
    /// at once, which matters where `goto`s make loops thousands deep.
    held: std::ops::Range<u32>,
}

impl<N: EntityRef> Loops<N> {
    /// The entry is node 0. A node's last successor comes soonest after it in the order.
    pub fn find<'a>(nodes: usize, successors: impl Fn(N) -> &'a [N]) -> Self
    where
        N: 'a,
    {
        let predecessors = SmallVec::new();
        let blank = Facts {
            rank: 0,
            subtree: 0..0,
            predecessors,
            is_header: false,
            enclosing: None,
            depth: 0,
            held: 0..0,
        };
        let mut loops = Self {
            order: Vec::with_capacity(nodes),
            facts: SecondaryMap::with_default(blank),
        };
        loops.facts.resize(nodes);
        loops.search_depth_first(successors);
        loops.collapse_loops();
        for &node in &loops.order {
            let outer = loops.facts[node]
                .enclosing
                .map_or(0, |header| loops.facts[header].depth);
            loops.facts[node].depth = outer + u32::from(loops.facts[node].is_header);
        }
        loops.number_nodes();
        loops
    }

    fn search_depth_first<'a>(&mut self, successors: impl Fn(N) -> &'a [N])
    where
        N: 'a,
    {
        let entry = N::new(0);
        let mut found = 1;
        self.facts[entry].subtree.start = found;
        let mut path = vec![(entry, successors(entry).iter())];
        while let Some((node, rest)) = path.last_mut() {
            let node = *node;
            let Some(&next) = rest.next() else {
                self.facts[node].subtree.end = found + 1;
                self.order.push(node);
                path.pop();
                continue;
            };
            self.facts[next].predecessors.push(node);
            if self.facts[next].subtree.start == 0 {
                found += 1;
                self.facts[next].subtree.start = found;
                path.push((next, successors(next).iter()));
            }
        }
        self.order.reverse();
        for (rank, &node) in (1..).zip(&self.order) {
            self.facts[node].rank = rank;
        }
    }

    fn collapse_loops(&mut self) {
        let mut outermost = SecondaryMap::<N, Option<N>>::new();
        let mut pending = Vec::new();
        for &header in self.order.iter().rev() {
            pending.extend(self.iter_latches(header));
            self.facts[header].is_header = !pending.is_empty();
            while let Some(mut node) = pending.pop() {
                while let Some(outer) = outermost[node] {
                    outermost[node] = outermost[outer].or(Some(outer));
                    node = outer;
                }
                if node != header
                    && self.facts[header]
                        .subtree
                        .contains(&self.facts[node].subtree.start)
                {
                    outermost[node] = Some(header);
                    self.facts[node].enclosing = Some(header);
                    pending.extend(&self.facts[node].predecessors);
                }
            }
        }
    }

    fn number_nodes(&mut self) {
        let mut sizes = SecondaryMap::<N, u32>::with_default(1);
        for &node in self.order.iter().rev() {
            if let Some(header) = self.facts[node].enclosing {
                sizes[header] += sizes[node];
            }
        }
        // A header comes before its members, each of which then extends its range.
        let mut outside = 1;
        for &node in &self.order {
            let next = match self.facts[node].enclosing {
                Some(header) => &mut self.facts[header].held.end,
                None => &mut outside,
            };
            let start = *next;
            *next += sizes[node];
            self.facts[node].held = start..start + 1;
        }
    }

    pub fn get_predecessors(&self, node: N) -> &[N] {
        &self.facts[node].predecessors
    }

    pub fn is_back_edge(&self, from: N, to: N) -> bool {
        self.facts[to].rank <= self.facts[from].rank
    }

    pub fn is_header(&self, node: N) -> bool {
        self.facts[node].is_header
    }

    pub fn headers(&self) -> impl DoubleEndedIterator<Item = N> {
        self.order
            .iter()
            .copied()
            .filter(|&node| self.is_header(node))
    }

    /// The nodes of a loop, from its header back through its latches, unless there are very many or
    /// one of them is a second way in.
    pub fn get_members(&self, header: N) -> Option<Vec<N>> {
        const MAX_MEMBERS: usize = 128;
        let mut members = vec![header];
        let mut pending: Vec<_> = self.iter_latches(header).collect();
        while let Some(node) = pending.pop() {
            if !members.contains(&node) {
                if members.len() == MAX_MEMBERS || !self.contains(header, node) {
                    return None;
                }
                members.push(node);
                pending.extend(self.get_predecessors(node));
            }
        }
        Some(members)
    }

    /// The members of each small loop that holds no other, last loop first.
    pub fn innermost_loops(&self) -> impl Iterator<Item = Vec<N>> {
        let all = self
            .headers()
            .rev()
            .filter_map(|header| self.get_members(header));
        all.filter(|members| !members[1..].iter().any(|&node| self.is_header(node)))
    }

    /// The nodes that lead to this one other than by a back edge.
    pub fn iter_entries(&self, node: N) -> impl Iterator<Item = N> {
        self.get_predecessors(node)
            .iter()
            .copied()
            .filter(move |&from| !self.is_back_edge(from, node))
    }

    /// The header of the nearest loop around a node, other than the one that it heads.
    pub fn get_enclosing_loop(&self, node: N) -> Option<N> {
        self.facts[node].enclosing
    }

    /// The nodes that jump back to this one.
    pub fn iter_latches(&self, header: N) -> impl Iterator<Item = N> {
        self.get_predecessors(header)
            .iter()
            .copied()
            .filter(move |&from| self.is_back_edge(from, header))
    }

    /// How many loops hold the node.
    pub fn get_depth(&self, node: N) -> u32 {
        self.facts[node].depth
    }

    /// The header of the innermost loop that holds the node.
    pub fn get_innermost_loop(&self, node: N) -> Option<N> {
        if self.facts[node].is_header {
            Some(node)
        } else {
            self.facts[node].enclosing
        }
    }

    pub fn contains(&self, header: N, node: N) -> bool {
        self.is_header(header)
            && self.facts[header]
                .held
                .contains(&self.facts[node].held.start)
    }

    /// Whether an edge leaves the innermost loop that holds its source.
    pub fn is_exit(&self, from: N, to: N) -> bool {
        self.get_innermost_loop(from)
            .is_some_and(|header| !self.contains(header, to))
    }
}

#[cfg(test)]
mod tests {
    use cranelift_codegen::ir::Block;

    use super::*;

    #[test]
    fn contains_agrees_with_a_walk_through_the_enclosing_loops() {
        for nodes in 1..40 {
            for stride in 2..20 {
                // The last node cannot be reached.
                let successors: Vec<_> = (0..=nodes)
                    .map(|node| [node + 1, node * stride + 3].map(|to| Block::new(to % nodes)))
                    .collect();
                let loops = Loops::find(nodes + 1, |node: Block| &successors[node.index()]);
                for node in (0..=nodes).map(Block::new) {
                    let around: Vec<_> =
                        std::iter::successors(loops.get_innermost_loop(node), |&it| {
                            loops.get_enclosing_loop(it)
                        })
                        .collect();
                    for header in (0..=nodes).map(Block::new) {
                        assert_eq!(loops.contains(header, node), around.contains(&header));
                    }
                }
            }
        }
    }
}
