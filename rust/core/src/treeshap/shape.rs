//! A tree as the kernels see it: one output, players instead of columns, and no dead weight.

use std::ops::Range;

use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Child {
    Leaf(f64),
    Fork(u32),
}

pub const NOTHING: Child = Child::Leaf(0.0);
/// A walk sorts players into this many buckets, to find their earlier edges without a search.
const BUCKETS: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct Fork {
    /// An index into the row sets that the kernel is given.
    pub split: u32,
    pub player: u32,
    pub left_share: f64,
    pub children: [Child; 2],
}

impl Fork {
    pub fn share(&self, side: usize) -> f64 {
        if side == 0 { self.left_share } else { 1.0 - self.left_share }
    }
}

/// At least one fork, in preorder, so a subtree is a range.
#[derive(Clone, Debug)]
pub struct Shape {
    pub forks: Vec<Fork>,
}

/// A step from a fork to one of its children.
#[derive(Clone, Copy)]
pub struct Edge {
    pub fork: usize,
    pub side: usize,
    pub player: u32,
    /// The nearest edge above that tests the same player, as an index into the path.
    pub earlier: Option<usize>,
    /// The nearest edge above whose player is in the same bucket.
    in_bucket: Option<u32>,
    /// The player's position among the path's distinct players.
    pub place: usize,
    /// Distinct players on the path, this edge included.
    pub distinct: usize,
    /// The product of the cover shares of this player's edges, this one included.
    pub reach: f64,
}

/// What the cost of a fork depends on.
#[derive(Clone, Copy)]
pub struct Outline {
    /// The distinct players on the path above it, and on the path through it.
    pub above: u32,
    pub through: u32,
    /// By the covers: the chance that some mix of two random rows reaches a given child.
    pub meeting: f32,
}

impl Shape {
    /// Drops forks whose two sides are worth the same. `Err` is the value of a tree with no fork left.
    pub fn pruned(mut forks: Vec<Fork>) -> Result<Self, f64> {
        let constant = |fork: &Fork| match fork.children {
            [Child::Leaf(left), Child::Leaf(right)] if left == right => Some(left),
            _ => None,
        };
        let mut dropped = 0;
        for index in (0..forks.len()).rev() {
            forks[index].children = forks[index].children.map(|child| match child {
                Child::Fork(at) => constant(&forks[at as usize]).map_or(child, Child::Leaf),
                leaf => leaf,
            });
            dropped += usize::from(constant(&forks[index]).is_some());
        }
        if let Some(value) = constant(&forks[0]) {
            return Err(value);
        }
        if dropped > 0 {
            let count_kept =
                |kept: &mut u32, fork| Some(std::mem::replace(kept, *kept + u32::from(constant(fork).is_none())));
            let moved: Vec<u32> = forks.iter().scan(0, count_kept).collect();
            forks.retain(|fork| constant(fork).is_none());
            forks.shrink_to_fit();
            forks.iter_mut().for_each(|fork| fork.children = renumbered(fork.children, |at| moved[at as usize]));
        }
        Ok(Self { forks })
    }

    /// The same tree with the leaves that `keep` refuses worth nothing.
    pub fn masked(&self, keep: impl Fn(usize) -> bool) -> Result<Self, f64> {
        let mut forks = self.forks.clone();
        for (_, fork) in forks.iter_mut().enumerate().filter(|(index, _)| !keep(*index)) {
            fork.children = fork.children.map(|child| if let Child::Leaf(_) = child { NOTHING } else { child });
        }
        Self::pruned(forks)
    }

    /// The same tree with only the leaves of a range of its forks.
    pub fn slice(&self, range: Range<usize>) -> Result<Self, f64> {
        let mut above = Vec::new();
        let mut at = 0;
        while at < range.start {
            above.push(at);
            let towards = |child: &Child| if let Child::Fork(next) = *child { Some(next as usize) } else { None };
            at = self.forks[at]
                .children
                .iter()
                .filter_map(towards)
                .rfind(|&next| next <= range.start)
                .unwrap_or(range.start);
        }
        // A fork of the range hangs from another one, or from one of those above its first.
        self.part(0, |fork| range.contains(&fork) || above.binary_search(&fork).is_ok())
            .masked(|fork| fork >= above.len())
    }

    /// The forks that `keep` takes, as far as they hang together from `top` down. All else is worth nothing.
    pub fn part(&self, top: usize, keep: impl Fn(usize) -> bool) -> Self {
        let (mut forks, mut pending) = (Vec::<Fork>::new(), Vec::new());
        pending.push((top, None::<(usize, usize)>));
        while let Some((at, parent)) = pending.pop() {
            let (mut fork, index) = (self.forks[at], forks.len());
            if let Some((parent, side)) = parent {
                forks[parent].children[side] = Child::Fork(index as u32);
            }
            for side in [1, 0] {
                if let Child::Fork(child) = fork.children[side] {
                    fork.children[side] = NOTHING;
                    pending.extend(keep(child as usize).then_some((child as usize, Some((index, side)))));
                }
            }
            forks.push(fork);
        }
        Self { forks }
    }

    /// Numbers the distinct splits from zero, and returns their old numbers.
    pub fn compact_splits(&mut self) -> Vec<u32> {
        if self.forks.is_sorted_by(|first, second| first.split < second.split) {
            let take = |(index, fork): (usize, &mut Fork)| std::mem::replace(&mut fork.split, index as u32);
            return self.forks.iter_mut().enumerate().map(take).collect();
        }
        let mut numbering = Numbering::default();
        self.forks.iter_mut().for_each(|fork| fork.split = numbering.number(fork.split));
        numbering.old
    }

    /// Visits the forks in their order, each with the edges above it and its own left edge.
    pub fn walk(&self, mut visit: impl FnMut(&[Edge], &Edge)) {
        let (mut path, mut latest) = (Vec::<Edge>::with_capacity(32), [None; BUCKETS]);
        for fork in 0..self.forks.len() {
            while let Some(left) = path.pop() {
                let above = &self.forks[left.fork];
                let side = usize::from(above.children[1] == Child::Fork(fork as u32));
                if above.children[side] == Child::Fork(fork as u32) {
                    let reach = left.earlier.map_or(1.0, |at| path[at].reach) * above.share(side);
                    path.push(Edge { side, reach, ..left });
                    break;
                }
                latest[left.player as usize % BUCKETS] = left.in_bucket;
            }
            let edge = self.left_edge(&path, fork, &mut latest);
            visit(&path, &edge);
            path.push(edge);
        }
    }

    /// `latest` has each bucket's last edge on the path, and gets this one.
    #[inline(always)]
    fn left_edge(&self, path: &[Edge], fork: usize, latest: &mut [Option<u32>; BUCKETS]) -> Edge {
        let (player, share) = (self.forks[fork].player, self.forks[fork].share(0));
        let known = path.last().map_or(0, |above| above.distinct);
        let in_bucket = latest[player as usize % BUCKETS].replace(path.len() as u32);
        let mut candidates = std::iter::successors(in_bucket, |&at| path[at as usize].in_bucket).map(|at| at as usize);
        let earlier = candidates.find(|&at| path[at].player == player);
        let (place, distinct, reach) = match earlier {
            Some(at) => (path[at].place, known, path[at].reach * share),
            None => (known, known + 1, share),
        };
        Edge { fork, side: 0, player, earlier, in_bucket, place, distinct, reach }
    }

    /// By fork.
    pub fn outlines(&self) -> Vec<Outline> {
        let mut outlines = vec![Outline { above: 0, through: 0, meeting: 1.0 }; self.forks.len()];
        // The chance that one of two rows follows all of a player's splits.
        let either = |reach: f64| reach * (2.0 - reach);
        self.walk(|path, edge| {
            let (fork, reach) = (&self.forks[edge.fork], edge.earlier.map_or(1.0, |at| path[at].reach));
            let (Outline { above, meeting, .. }, through) = (outlines[edge.fork], edge.distinct as u32);
            let meeting =
                |side| meeting * (either(reach * fork.share(side)) / either(reach).max(f64::MIN_POSITIVE)) as f32;
            let (left, right) = (meeting(0), meeting(1));
            outlines[edge.fork] = Outline { above, through, meeting: (left + right) / 2.0 };
            for (child, meeting) in fork.children.into_iter().zip([left, right]) {
                if let Child::Fork(at) = child {
                    outlines[at as usize] = Outline { above: through, through, meeting };
                }
            }
        });
        outlines
    }
}

pub fn renumbered(children: [Child; 2], number: impl Fn(u32) -> u32) -> [Child; 2] {
    children.map(|child| if let Child::Fork(at) = child { Child::Fork(number(at)) } else { child })
}

/// For each distinct player of a path, the index of its last edge.
pub fn last_edges(path: &[Edge]) -> impl Iterator<Item = usize> + Clone {
    let last_of = |place| path.iter().rposition(|edge| edge.place == place).unwrap_or(0);
    (0..path.last().map_or(0, |edge| edge.distinct)).map(last_of)
}

/// Numbers values from zero, in order of appearance.
#[derive(Default)]
pub struct Numbering {
    pub old: Vec<u32>,
    new: FxHashMap<u32, u32>,
}

impl Numbering {
    pub fn number(&mut self, value: u32) -> u32 {
        *self.new.entry(value).or_insert_with(|| {
            self.old.push(value);
            self.old.len() as u32 - 1
        })
    }
}

/// The rows that take a side of a split.
#[inline(always)]
pub fn taking(side: usize, lefts: u64) -> u64 {
    lefts ^ (side as u64).wrapping_neg()
}
