//! A weighted union-find: disjoint sets in which each member has a potential, known only relative
//! to the other members of its set.
//!
//! After `merge_sets(0, 1, 5)` and `merge_sets(1, 2, -2)`, members 0 to 2 are one set, and
//! `potential(2) - potential(0)` is 3. With offsets of 0 it is the union-find of Kruskal's algorithm.

pub struct WeightedUnionFind {
    /// Each member's parent, and `potential(member) - potential(parent)`.
    links: Vec<(u32, i64)>,
}

impl WeightedUnionFind {
    pub fn new(member_count: usize) -> Self {
        Self {
            links: (0..member_count as u32).map(|member| (member, 0)).collect(),
        }
    }

    /// The root of the set of `member`, and `potential(member) - potential(root)`.
    pub fn find_root(&mut self, mut member: usize) -> (usize, i64) {
        let mut potential = 0;
        loop {
            let (parent, offset) = self.links[member];
            if parent as usize == member {
                debug_assert_eq!(offset, 0, "a root is its own reference");
                return (member, potential);
            }
            // Path halving.
            let (grandparent, parent_offset) = self.links[parent as usize];
            self.links[member] = (grandparent, offset + parent_offset);
            (member, potential) = (grandparent as usize, potential + offset + parent_offset);
        }
    }

    /// Merges the sets of `source` and `target` so that `potential(target) - potential(source)` is
    /// `offset`. Returns `false`, and changes no potential, if they are in one set already.
    pub fn merge_sets(&mut self, source: usize, target: usize, offset: i64) -> bool {
        let (source_root, source_potential) = self.find_root(source);
        let (target_root, target_potential) = self.find_root(target);
        let root_offset = source_potential + offset - target_potential;
        if source_root < target_root {
            self.links[target_root] = (source_root as u32, root_offset);
        } else if target_root < source_root {
            self.links[source_root] = (target_root as u32, -root_offset);
        }
        source_root != target_root
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_add_up_along_merges_in_either_direction() {
        let mut sets = WeightedUnionFind::new(5);
        assert!(sets.merge_sets(3, 2, 7));
        assert!(sets.merge_sets(0, 1, 5));
        assert!(sets.merge_sets(1, 3, -2));
        assert!(!sets.merge_sets(0, 2, 100));
        let found = [0, 1, 2, 3, 4].map(|member| sets.find_root(member));
        assert_eq!(found, [(0, 0), (0, 5), (0, 10), (0, 3), (4, 0)]);
    }
}
