//! Gathers spans and counters into one tree of rows, in order of their first start.
//!
//! Siblings of one name merge, except that each function and each block keeps its own row.

use std::borrow::Cow;
use std::time::Duration;

use toycc_hooks::{Cost, CounterValue, Span};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Row {
    pub name: Cow<'static, str>,
    pub depth: usize,
    pub cost: Cost,
    /// Sorted by name.
    pub counters: Vec<(&'static str, u64)>,
}

#[derive(Clone, Copy)]
struct NodeId(u32);

const ROOT: NodeId = NodeId(0);

#[derive(Default)]
struct Node {
    row: Row,
    first_child: Option<NodeId>,
    last_child: Option<NodeId>,
    next_sibling: Option<NodeId>,
}

pub struct Tree {
    nodes: Vec<Node>,
    /// The root, then the phases that have begun and not ended.
    open: Vec<NodeId>,
    /// Where each span of the current function went.
    placed: Vec<NodeId>,
}

impl Default for Tree {
    fn default() -> Self {
        Self {
            nodes: vec![Node::default()],
            open: vec![ROOT],
            placed: Vec::new(),
        }
    }
}

impl Tree {
    pub fn open_phase(&mut self, phase: &str) {
        let node = self.get_or_insert_child(self.innermost(), phase.to_owned().into());
        self.open.push(node);
    }

    pub fn close_phase(&mut self, cost: Cost) {
        self.add_cost(self.innermost(), cost);
        self.open.pop();
    }

    /// Adds a function to the open phase: under a row of its own if it is given a `name`.
    pub fn add_function(&mut self, name: Option<&str>, spans: &[Span], counters: &[CounterValue]) {
        let Some((whole, stages)) = spans.split_first() else {
            return;
        };
        let phases = self.open.len();
        let mut function = self.innermost();
        if let Some(name) = name {
            function = self.new_child(function, ["function=", name].concat().into());
            self.add_cost(function, whole.cost);
        }
        self.open.push(function);
        self.placed.clear();
        for span in stages {
            self.open.truncate(phases + span.depth as usize);
            let node = self.get_or_insert_child(self.innermost(), span.name.clone());
            self.add_cost(node, span.cost);
            self.open.push(node);
            self.placed.push(node);
        }
        self.open.truncate(phases);

        for group in counters.chunk_by(|a, b| a.row == b.row && a.block == b.block) {
            let CounterValue { row, block, .. } = &group[0];
            let mut node = match stages.iter().position(|span| span.name == *row) {
                Some(index) => self.placed[index],
                None => self.get_or_insert_child(function, Cow::Borrowed(row)),
            };
            if let Some(label) = block {
                node = self.get_or_insert_block(node, label);
            }
            let totals = &mut self.get_node_mut(node).row.counters;
            totals.reserve(group.len());
            for &CounterValue { name, value, .. } in group {
                if totals.last().is_none_or(|&(last, _)| last < name) {
                    totals.push((name, value));
                    continue;
                }
                match totals.binary_search_by_key(&name, |&(name, _)| name) {
                    Ok(index) => totals[index].1 = totals[index].1.saturating_add(value),
                    Err(index) => totals.insert(index, (name, value)),
                }
            }
        }
    }

    /// Each row before its children. These end with `other`: what they leave of their parent.
    /// `wall` is the time of the whole compilation.
    pub fn into_rows(mut self, wall: Duration) -> Vec<Row> {
        let mut rows = Vec::with_capacity(self.nodes.len() * 3 / 2);
        let children = self.get_node_mut(ROOT).first_child;
        self.flatten_rows(
            children,
            Cost {
                wall,
                ..Cost::default()
            },
            0,
            &mut rows,
        );
        rows
    }

    fn flatten_rows(
        &mut self,
        mut next: Option<NodeId>,
        parent: Cost,
        depth: usize,
        rows: &mut Vec<Row>,
    ) {
        let mut has_stages = false;
        let mut other = Cost {
            peak_bytes: 0,
            process_peak_bytes: 0,
            ..parent
        };
        while let Some(id) = next {
            let node = self.get_node_mut(id);
            let (row, children) = (std::mem::take(&mut node.row), node.first_child);
            next = node.next_sibling;
            let cost = row.cost;
            has_stages |= !row.name.starts_with("block=");
            other.wall = other.wall.saturating_sub(cost.wall);
            other.allocated_bytes = other.allocated_bytes.saturating_sub(cost.allocated_bytes);
            rows.push(Row { depth, ..row });
            if children.is_some() {
                self.flatten_rows(children, cost, depth + 1, rows);
            }
        }
        if has_stages {
            rows.push(Row {
                name: "other".into(),
                depth,
                cost: other,
                counters: Vec::new(),
            });
        }
    }

    fn innermost(&self) -> NodeId {
        *self.open.last().expect("the root stays open")
    }

    fn get_node_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.0 as usize]
    }

    fn find_child(&self, parent: NodeId, name: &str) -> Option<NodeId> {
        let node = |id: NodeId| &self.nodes[id.0 as usize];
        let mut children =
            std::iter::successors(node(parent).first_child, |&id| node(id).next_sibling);
        children.find(|&id| node(id).row.name == name)
    }

    fn get_or_insert_child(&mut self, parent: NodeId, name: Cow<'static, str>) -> NodeId {
        self.find_child(parent, &name)
            .unwrap_or_else(|| self.new_child(parent, name))
    }

    /// Searching a function's blocks would take quadratic time, so counters of one block share a
    /// row only if they come together.
    fn get_or_insert_block(&mut self, parent: NodeId, label: &str) -> NodeId {
        self.new_child(parent, ["block=", label].concat().into())
    }

    fn new_child(&mut self, parent: NodeId, name: Cow<'static, str>) -> NodeId {
        let id = NodeId(self.nodes.len() as u32);
        self.nodes.push(Node {
            row: Row {
                name,
                ..Row::default()
            },
            ..Node::default()
        });
        match self.get_node_mut(parent).last_child.replace(id) {
            Some(previous) => self.get_node_mut(previous).next_sibling = Some(id),
            None => self.get_node_mut(parent).first_child = Some(id),
        }
        id
    }

    fn add_cost(&mut self, id: NodeId, cost: Cost) {
        let total = &mut self.get_node_mut(id).row.cost;
        total.wall += cost.wall;
        total.allocated_bytes += cost.allocated_bytes;
        total.peak_bytes = total.peak_bytes.max(cost.peak_bytes);
        total.process_peak_bytes = total.process_peak_bytes.max(cost.process_peak_bytes);
    }
}
