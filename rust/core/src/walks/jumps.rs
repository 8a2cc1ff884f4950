//! The walk kernel: how far each player moves each margin, in all of a panel's walks at once.
//!
//! A walk is at a node for a range of its steps. Where the two rows take different sides, the step
//! of the node's player *cuts* that range: before it the walk follows the background row, and from
//! it on the explained row. The margin then *jumps* from the last leaf before the cut to the first
//! one after it.
//!
//! Visiting the background's side first lists the leaves in the order in which every walk meets
//! them, with a cut between any two. One pass over that list carries each walk's latest leaf and
//! subtracts it at the cuts, and one pass backward adds the next leaf. The ranges are numbers with
//! one set of walks for each binary digit, so comparing them takes a few bitwise operations.

use fearless_simd::{f32x16, mask32x16, prelude::*, u8x64, u16x8, u16x32, u64x2};

use super::Forest;
use super::orders::{GROUP, GROUPS, Orders, WALKS_PER_ROW, Walks};
use crate::ensemble::{Target, Tree};
use crate::vectors::{BLOCK, Lanes, ones};

/// The list is settled once a tree has made it this long, so that it stays in cache.
const LIST_LENGTH: usize = 112;

/// A leaf with the walks that reach it, and the cut that follows it.
#[derive(Clone, Copy, Default)]
struct Entry {
    reaching: Walks,
    cut: Walks,
}

/// Where an entry's value is, and where its jumps go.
#[derive(Clone, Copy, Default)]
struct Places {
    leaf: u32,
    slot: u32,
}

/// The explained row's side of a fork, which waits while the background's side is visited.
#[derive(Clone, Copy)]
struct Waiting {
    reaching: Walks,
    cut: Walks,
    at: Position,
    seat: u32,
}

#[derive(Clone, Copy)]
struct Position {
    node: Target,
    /// The forks above at which walks took both sides.
    depth: usize,
    /// The depths at which the range's first step, and the step past its last, were written.
    from: usize,
    to: usize,
}

#[derive(Default)]
pub struct Jumps {
    /// By group, seat and margin. One more seat than there are players never jumps.
    pub sizes: Vec<Lanes<f32>>,
    /// By seat: the walks in which it may have jumped.
    pub moved: Vec<Walks>,
    margins: usize,
    entries: Vec<Entry>,
    places: Vec<Places>,
    /// By entry: a bit for each group that has a walk in it.
    groups: Vec<u8>,
    listed: usize,
    /// By depth and digit.
    bounds: Vec<[Walks; 2]>,
    waiting: Vec<Waiting>,
}

/// One forest's view of a pass.
#[derive(Clone, Copy)]
pub struct Scene<'a, F> {
    pub forest: &'a Forest,
    pub orders: &'a Orders,
    pub seat_of: &'a [u32],
    pub everyone: Walks,
    /// By split: the background rows that go left, and the side of the explained row.
    pub lefts: &'a [[u64; 2]],
    pub side: F,
}

impl Jumps {
    pub fn reset(&mut self, players: usize, margins: usize, groups: usize) {
        self.margins = margins;
        self.sizes.clear();
        self.sizes.resize(groups * (players + 1) * margins, Lanes::default());
        self.moved.clear();
        self.moved.resize(players + 1, Walks::default());
    }

    /// One group's jumps, by seat and margin.
    #[inline(always)]
    pub fn of_group(&self, group: usize) -> &[Lanes<f32>] {
        let slots = self.moved.len() * self.margins;
        &self.sizes[group * slots..][..slots]
    }

    #[inline(always)]
    pub fn add_forest<S: Simd>(&mut self, simd: S, scene: Scene<impl Fn(u32) -> usize + Copy>) {
        let (trees, mut first_leaf) = (scene.forest.ensemble.trees(), 0);
        for (index, tree) in trees.iter().enumerate() {
            if !tree.branches.is_empty() {
                self.list(simd, scene, tree, first_leaf);
            }
            first_leaf += tree.values.len();
            let width = tree.outputs.len();
            if self.listed >= LIST_LENGTH || trees.get(index + 1).is_none_or(|next| next.outputs.len() != width) {
                for output in 0..width {
                    self.settle(simd, &scene.forest.leaves[output..], output);
                }
                self.listed = 0;
            }
        }
    }

    /// Lists the leaves that some walk reaches, in the order of the steps.
    #[inline(always)]
    fn list<S: Simd>(&mut self, simd: S, scene: Scene<impl Fn(u32) -> usize>, tree: &Tree, first_leaf: usize) {
        let (digits, first_margin) = (scene.orders.digits, scene.forest.first_margin + tree.outputs.start);
        self.reserve(tree, digits);
        let load = |walks: &Walks| u16x32::load_array_ref(simd, &walks.0);
        let store = |walks: u16x32<S>| Walks(walks.to_array());
        let is_empty = |walks: u16x32<S>| walks.simd_eq(0).all_true();
        let mut at = Position { node: tree.root, depth: 0, from: 0, to: 0 };
        let mut reaching = load(&scene.everyone);
        loop {
            while let Some(branch) = at.node.branch().map(|index| &tree.branches[index]) {
                let (split, own) = (branch.split as usize, (scene.side)(branch.split));
                let lefts = u16x32::block_splat(u64x2::load_array(simd, scene.lefts[split]).bitcast::<u16x8<S>>());
                let differing = reaching & (lefts ^ u16x32::splat(simd, (own as u16).wrapping_sub(1)));
                let seat = scene.seat_of[scene.forest.players[split] as usize];
                let step = &scene.orders.steps[seat as usize * digits..][..digits];
                let (known, fresh) = self.bounds.split_at_mut((at.depth + 1) * digits);
                let (from, to) = (&known[at.from * digits..][..digits], &known[at.to * digits..][..digits]);
                let (mut starts_before, mut ends_after) = (u16x32::splat(simd, 0), u16x32::splat(simd, 0));
                for digit in 0..digits {
                    starts_before = is_less(load(&from[digit][0]), load(&step[digit]), starts_before);
                    ends_after = is_less(load(&step[digit]), load(&to[digit][1]), ends_after);
                }
                let (early, late) = (differing & starts_before, reaching & (!differing | ends_after));
                if is_empty(early) {
                    at.node = branch.children[own];
                    continue;
                }
                if !is_empty(late) {
                    let cut = early & late;
                    for (digit, fresh) in fresh[..digits].iter_mut().enumerate() {
                        let cut_step = load(&step[digit]) & cut;
                        fresh[0] = store(cut_step | load(&from[digit][0]) & !cut);
                        fresh[1] = store(cut_step | load(&to[digit][1]) & !cut);
                    }
                    let depth = at.depth + 1;
                    let later = Position { node: branch.children[own], depth, from: depth, ..at };
                    self.waiting.push(Waiting { reaching: store(late), cut: store(cut), at: later, seat });
                    (at.depth, at.to, reaching) = (depth, depth, early);
                }
                at.node = branch.children[1 - own];
            }
            let leaf = (first_leaf + at.node.leaf() * tree.outputs.len()) as u32;
            let Some(next) = self.waiting.last() else {
                return self.push(reaching, u16x32::splat(simd, 0), Places { leaf, slot: 0 });
            };
            let (cut, seat, reached) = (load(&next.cut), next.seat as usize, reaching);
            (at, reaching) = (next.at, load(&next.reaching));
            self.waiting.pop();
            self.moved[seat] = store(load(&self.moved[seat]) | cut);
            self.push(reached, cut, Places { leaf, slot: (seat * self.margins + first_margin) as u32 });
        }
    }

    #[inline(always)]
    fn push<S: Simd>(&mut self, reaching: u16x32<S>, cut: u16x32<S>, places: Places) {
        let words = (reaching | cut).simd_ne(0).to_bitmask();
        self.entries[self.listed] = Entry { reaching: Walks(reaching.to_array()), cut: Walks(cut.to_array()) };
        self.places[self.listed] = places;
        self.groups[self.listed] = (0..WALKS_PER_ROW).fold(0, |groups, walk| groups | (words >> (walk * GROUPS)) as u8);
        self.listed += 1;
    }

    #[inline(always)]
    fn reserve(&mut self, tree: &Tree, digits: usize) {
        let entries = (self.listed + tree.branches.len() + 1).next_multiple_of(BLOCK);
        if self.entries.len() < entries {
            self.entries.resize(entries, Entry::default());
            self.places.resize(entries, Places::default());
            self.groups.resize(entries, 0);
        }
        if self.bounds.len() < (tree.depth + 2) * digits {
            // At the root a range starts at step 0 and has no end.
            self.bounds.resize((tree.depth + 2) * digits, [Walks::default(), Walks::of_rows(super::PANEL)]);
        }
    }

    /// Adds the listed jumps of one of the trees' outputs.
    #[inline(always)]
    fn settle<S: Simd>(&mut self, simd: S, leaves: &[f32], output: usize) {
        let slots = self.moved.len() * self.margins;
        self.groups[self.listed..self.listed.next_multiple_of(BLOCK)].fill(0);
        let chunks = self.listed.div_ceil(BLOCK);
        let (entries, places) = (self.entries.as_chunks::<BLOCK>().0, self.places.as_chunks::<BLOCK>().0);
        let groups = self.groups.as_chunks::<BLOCK>().0;
        for (group, sizes) in self.sizes.chunks_exact_mut(slots).enumerate() {
            let own =
                |chunk: usize| (u8x64::load_array_ref(simd, &groups[chunk]) & (1 << group)).simd_ne(0).to_bitmask();
            let mut carrier = Carrier { leaves: [f32x16::splat(simd, 0.0); WALKS_PER_ROW], group };
            let sizes = &mut sizes[output..];
            for chunk in 0..chunks {
                for at in ones(own(chunk)) {
                    let (entry, Places { leaf, slot }) = (&entries[chunk][at], places[chunk][at]);
                    carrier.take(&entry.reaching, -leaves[leaf as usize]);
                    carrier.add_to(&entry.cut, &mut sizes[slot as usize]);
                }
            }
            for chunk in (0..chunks).rev() {
                for at in ones(own(chunk).reverse_bits()).map(|bit| BLOCK - 1 - bit) {
                    let (entry, Places { leaf, slot }) = (&entries[chunk][at], places[chunk][at]);
                    carrier.add_to(&entry.cut, &mut sizes[slot as usize]);
                    carrier.take(&entry.reaching, leaves[leaf as usize]);
                }
            }
        }
    }
}

/// One digit of a comparison, given its outcome on the lower digits.
#[inline(always)]
fn is_less<S: Simd>(digit: u16x32<S>, other: u16x32<S>, so_far: u16x32<S>) -> u16x32<S> {
    !digit & other | !(digit ^ other) & so_far
}

/// The latest leaf of each of a group's walks.
struct Carrier<S: Simd> {
    leaves: [f32x16<S>; WALKS_PER_ROW],
    group: usize,
}

impl<S: Simd> Carrier<S> {
    #[inline(always)]
    fn take(&mut self, walks: &Walks, leaf: f32) {
        for (walk, leaves) in self.leaves.iter_mut().enumerate() {
            let mask = mask32x16::from_bitmask(leaves.simd, walks.word(walk, self.group).into());
            *leaves = mask.select(f32x16::splat(leaves.simd, leaf), *leaves);
        }
    }

    #[inline(always)]
    fn add_to(&self, walks: &Walks, sizes: &mut Lanes<f32>) {
        for (walk, (leaves, sizes)) in self.leaves.iter().zip(sizes.as_chunks_mut::<GROUP>().0).enumerate() {
            let mask = mask32x16::from_bitmask(leaves.simd, walks.word(walk, self.group).into());
            // Choosing between the sum and the old size would compile to a masked store, which is slow at AVX2.
            let jumps = mask.select(*leaves, f32x16::splat(leaves.simd, 0.0));
            *sizes = (f32x16::load_array_ref(leaves.simd, sizes) + jumps).to_array();
        }
    }
}
