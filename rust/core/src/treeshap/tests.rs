//! Every kernel, at every vector level, against enumeration and the classic path algorithm.

use std::sync::Arc;

use ndarray::{Array2, ArrayView1, s};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Request, TreeExplainer};
use crate::ensemble::random::{pick, random_rows, random_tree};
use crate::ensemble::{Draft, Ensemble, Node, Precision, Rows, Rule, Split, Target, Tree};
use crate::games::enumerate::{interaction_values, shapley_values};
use crate::games::sample::Sampler;
use crate::parallel::Workers;
use crate::vectors::{Level, levels};

struct Case {
    ensemble: Arc<Ensemble>,
    player_of: Vec<u32>,
    players: usize,
    rows: Array2<f64>,
    background: Option<(Array2<f64>, Vec<f64>)>,
}

fn random_case(seed: u64, rows: usize, background_rows: usize) -> Case {
    let random = &mut Sampler::new(&[seed]);
    let (columns, players) = (1 + pick(random, 9), 1 + pick(random, 6));
    let mut draft = Draft::new(columns, [Precision::Single, Precision::Double][pick(random, 2)], vec![0.5, -1.0]);
    for depth in [7, 4, 2, 1, 0] {
        let tree = Tree { cover: 1.0, ..random_tree(random, &mut draft, depth) };
        draft.trees.push(tree);
    }
    let weights = (0..background_rows).map(|_| 0.1 + random.uniform()).collect();
    Case {
        ensemble: Arc::new(draft.finish().unwrap()),
        player_of: (0..columns).map(|_| pick(random, players) as u32).collect(),
        players,
        rows: random_rows(random, rows, columns),
        background: (background_rows > 0).then(|| (random_rows(random, background_rows, columns), weights)),
    }
}

impl Case {
    fn explain(&self, request: &Request, level: Level, threads: usize) -> (Array2<f64>, Vec<f64>) {
        let workers = Workers { threads: Some(threads), watcher: None };
        let background = self.background.as_ref().map(|(rows, weights)| (Rows::Double(rows.view()), &weights[..]));
        let players = (&self.player_of[..], self.players);
        let explainer = TreeExplainer::new(Arc::clone(&self.ensemble), players, background, level, &workers).unwrap();
        let mut out = Array2::zeros((self.rows.nrows(), explainer.row_shape(request).iter().product()));
        let base = explainer.explain(&Rows::Double(self.rows.view()), request, out.as_slice_mut().unwrap(), &workers);
        (out, base.unwrap())
    }

    /// The definition of both games. Absent players follow `other`, or else the covers.
    fn mean(
        &self,
        tree: &Tree,
        at: Target,
        output: usize,
        coalition: usize,
        rows: [Option<ArrayView1<f64>>; 2],
    ) -> f64 {
        let Some(branch) = at.branch().map(|at| tree.branches[at]) else {
            return tree.leaf_values(at.leaf())[output - tree.outputs.start];
        };
        let split = &self.ensemble.splits()[branch.split as usize];
        let below = |side: usize| self.mean(tree, branch.children[side], output, coalition, rows);
        match rows[coalition >> self.player_of[split.column as usize] & 1] {
            Some(row) => below(usize::from(!split.goes_left(row[split.column as usize]))),
            None => branch.left_share * below(0) + (1.0 - branch.left_share) * below(1),
        }
    }

    fn worth(&self, row: usize, output: usize) -> Vec<f64> {
        let others: Vec<_> = match &self.background {
            None => vec![(None, 1.0)],
            Some((rows, weights)) => rows
                .outer_iter()
                .zip(weights)
                .map(|(row, weight)| (Some(row), weight / weights.iter().sum::<f64>()))
                .collect(),
        };
        let of_tree = |tree: &Tree, coalition| -> f64 {
            others
                .iter()
                .map(|&(other, weight)| {
                    weight * self.mean(tree, tree.root, output, coalition, [other, Some(self.rows.row(row))])
                })
                .sum()
        };
        let trees = || self.ensemble.trees().iter().filter(|tree| tree.outputs.contains(&output));
        (0..1 << self.players)
            .map(|coalition| self.ensemble.base()[output] + trees().map(|tree| of_tree(tree, coalition)).sum::<f64>())
            .collect()
    }

    fn assert_equals_enumeration(&self) {
        let pairs = Request::Interactions((0..self.players as u32).collect());
        let last = self.rows.nrows() - 1;
        for (name, level) in levels() {
            let (values, interactions) = (self.explain(&Request::Values, level, 1), self.explain(&pairs, level, 1));
            for (row, output) in [(0, 0), (last / 2, 1), (last, 0), (last, 1)] {
                let worth = self.worth(row, output);
                let of_output =
                    |result: &Array2<f64>| result.row(row).iter().skip(output).step_by(2).copied().collect::<Vec<_>>();
                assert_close(&of_output(&values.0), &shapley_values(&worth, &Workers::default()).unwrap(), name);
                assert_close(
                    &of_output(&interactions.0),
                    &interaction_values(&worth, &Workers::default()).unwrap(),
                    name,
                );
                assert_close(&[values.1[output], interactions.1[output]], &[worth[0]; 2], name);
            }
        }
    }
}

fn assert_close(found: &[f64], wanted: &[f64], what: &str) {
    let close = found.len() == wanted.len() && found.iter().zip(wanted).all(|(a, b)| (a - b).abs() < 1e-11);
    assert!(close, "{what}: {found:?} is not {wanted:?}");
}

/// The extend-and-unwind algorithm of Lundberg et al. (2018).
#[derive(Clone, Default)]
struct ClassicPath {
    /// Each player, with the shares of the path that remain without and with it.
    players: Vec<(u32, f64, f64)>,
    by_size: Vec<f64>,
}

impl ClassicPath {
    fn extend(mut self, player: u32, absent: f64, present: f64) -> Self {
        let known = self.players.len();
        self.players.push((player, absent, present));
        self.by_size.push(f64::from(known == 0));
        for size in (0..known).rev() {
            self.by_size[size + 1] += present * self.by_size[size] * (size + 1) as f64 / (known + 1) as f64;
            self.by_size[size] *= absent * (known - size) as f64 / (known + 1) as f64;
        }
        self
    }

    fn unwind(mut self, at: usize) -> Self {
        let (_, absent, present) = self.players.remove(at);
        let known = self.players.len();
        let mut carried = self.by_size.pop().unwrap();
        for size in (0..known).rev() {
            let kept = absent * (known - size) as f64 / (known + 1) as f64;
            let before = if present > 0.0 {
                carried * (known + 1) as f64 / (size + 1) as f64
            } else {
                self.by_size[size] / kept
            };
            carried = self.by_size[size] - before * kept;
            self.by_size[size] = before;
        }
        self
    }

    fn descend(self, case: &Case, tree: &Tree, at: Target, values: &mut [f64]) {
        let Some(branch) = at.branch().map(|at| tree.branches[at]) else {
            for (index, &(player, absent, present)) in self.players.iter().enumerate().skip(1) {
                let weight: f64 = self.clone().unwind(index).by_size.iter().sum();
                for (output, value) in tree.outputs.clone().zip(tree.leaf_values(at.leaf())) {
                    values[2 * player as usize + output] += weight * (present - absent) * value;
                }
            }
            return;
        };
        let split = &case.ensemble.splits()[branch.split as usize];
        let player = case.player_of[split.column as usize];
        let (path, (_, absent, present)) = match self.players.iter().position(|known| known.0 == player) {
            Some(at) => (self.clone().unwind(at), self.players[at]),
            None => (self, (player, 1.0, 1.0)),
        };
        let left = split.goes_left(case.rows[[0, split.column as usize]]);
        for (side, share, taken) in [(0, branch.left_share, left), (1, 1.0 - branch.left_share, !left)] {
            let (absent, present) = (absent * share, present * f64::from(taken));
            if absent > 0.0 || present > 0.0 {
                path.clone().extend(player, absent, present).descend(case, tree, branch.children[side], values);
            }
        }
    }
}

/// Deep trees with few leaves, whose paths test most of the columns. Rows mostly go on down.
fn deep_case(seed: u64, columns: usize, rows: usize) -> Case {
    const GOES_ON: f64 = 0.85;
    let random = &mut Sampler::new(&[seed]);
    let mut draft = Draft::new(columns, Precision::Double, vec![0.0]);
    let depth = 2 * columns;
    for _ in 0..2 {
        let tree = Tree::build(2 * depth + 1, 0..1, |node, values| {
            if node >= depth {
                values.push(random.uniform() - 0.5);
                return Ok(Node::Leaf { cover: 1.0 });
            }
            let (column, rule) = (pick(random, columns) as u32, Rule::AtMost(GOES_ON + 0.1 * random.uniform()));
            draft.splits.push(Split { column, missing_left: false, rule });
            Ok(Node::Branch { split: draft.splits.len() - 1, children: [node + 1, node + 1 + depth] })
        });
        draft.trees.push(tree.unwrap());
    }
    let mut uniform = |rows| Array2::from_shape_simple_fn((rows, columns), || random.uniform());
    let weights = uniform(150).column(0).to_vec();
    Case {
        ensemble: Arc::new(draft.finish().unwrap()),
        player_of: (0..columns as u32).collect(),
        players: columns,
        rows: uniform(rows),
        background: Some((uniform(weights.len()), weights)),
    }
}

/// Follows one row and one background row, given the players that each must supply to get here.
fn descend_in_pairs(
    case: &Case,
    tree: &Tree,
    at: Target,
    rows: [ArrayView1<f64>; 2],
    supplied: [u128; 2],
    out: &mut [f64],
) {
    let Some(branch) = at.branch().map(|at| tree.branches[at]) else {
        let factorial = |count: u32| (1..=count).map(f64::from).product::<f64>();
        let [own, other] = supplied.map(u128::count_ones);
        let share = tree.leaf_values(at.leaf())[0] * factorial(own) * factorial(other) / factorial(own + other);
        for (player, value) in out.iter_mut().enumerate() {
            match supplied.map(|players| players >> player & 1) {
                [1, _] => *value += share / f64::from(own),
                [_, 1] => *value -= share / f64::from(other),
                _ => {}
            }
        }
        return;
    };
    let split = &case.ensemble.splits()[branch.split as usize];
    let (player, sides) =
        (1 << split.column, rows.map(|row| usize::from(!split.goes_left(row[split.column as usize]))));
    if sides[0] == sides[1] {
        return descend_in_pairs(case, tree, branch.children[sides[0]], rows, supplied, out);
    }
    for supplier in (0..2).filter(|supplier| supplied[1 - supplier] & player == 0) {
        let mut supplied = supplied;
        supplied[supplier] |= player;
        descend_in_pairs(case, tree, branch.children[sides[supplier]], rows, supplied, out);
    }
}

#[test]
fn deep_trees_with_a_background_equal_a_descent_of_each_pair() {
    for (columns, rows) in [11, 20, 45, 100].into_iter().flat_map(|columns| [(columns, 5), (columns, 200)]) {
        let case = deep_case(rows as u64, columns, rows);
        let (background, weights) = case.background.as_ref().unwrap();
        let mut wanted = Array2::<f64>::zeros(case.rows.dim());
        for (row, mut wanted) in case.rows.outer_iter().zip(wanted.outer_iter_mut()) {
            for (other, weight) in background.outer_iter().zip(weights) {
                let mut own = vec![0.0; columns];
                for tree in case.ensemble.trees() {
                    descend_in_pairs(&case, tree, tree.root, [row, other], [0; 2], &mut own);
                }
                wanted.scaled_add(weight / weights.iter().sum::<f64>(), &ArrayView1::from(&own));
            }
        }
        for (name, level) in levels() {
            let found = case.explain(&Request::Values, level, 1).0;
            assert_close(found.as_slice().unwrap(), wanted.as_slice().unwrap(), name);
        }
    }
}

#[test]
fn interactions_in_deep_trees_are_the_same_alone_and_among_many_rows() {
    for columns in [20, 45] {
        let (mut case, pairs) = (deep_case(7, columns, 70), Request::Interactions((0..columns as u32).collect()));
        let among_many = case.explain(&pairs, Level::new(), 1).0;
        case.rows = case.rows.slice_move(s![67.., ..]);
        let alone = case.explain(&pairs, Level::new(), 1).0;
        assert_close(alone.as_slice().unwrap(), among_many.slice(s![67.., ..]).as_slice().unwrap(), "pairs");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn few_rows_equal_enumeration(seed: u64, rows in 4..70_usize, background in 0..3_usize) {
        for rows in [1 + rows % 3, rows] {
            random_case(seed, rows, [0, 1, 70][background]).assert_equals_enumeration();
        }
    }

    #[test]
    fn tabulated_rows_equal_enumeration(seed: u64, background in 0..2_usize) {
        random_case(seed, 2100, 9 * background).assert_equals_enumeration();
    }

    #[test]
    fn quadrature_equals_the_classic_path_algorithm(seed: u64) {
        let case = random_case(seed, 1, 0);
        let mut classic = vec![0.0; 2 * case.players];
        for tree in case.ensemble.trees() {
            ClassicPath::default().extend(u32::MAX, 1.0, 1.0).descend(&case, tree, tree.root, &mut classic);
        }
        assert_close(case.explain(&Request::Values, Level::new(), 1).0.as_slice().unwrap(), &classic, "classic");
    }
}

#[test]
fn many_rows_are_tabulated_and_few_are_not() {
    let case = random_case(3, 1, 0);
    let players = (&case.player_of[..], case.players);
    let explainer =
        TreeExplainer::new(Arc::clone(&case.ensemble), players, None, Level::new(), &Workers::default()).unwrap();
    let tables = |rows| {
        explainer
            .pieces
            .iter()
            .map(|piece| piece.choose(explainer.demand(rows, false)).tables.iter().flatten().count())
            .sum::<usize>()
    };
    assert!(tables(10) == 0 && tables(2100) > 0);
}

#[test]
fn few_rows_against_a_tabulated_background_equal_enumeration() {
    let case = random_case(3, 20, 8000);
    let background = case.background.as_ref().map(|(rows, weights)| (Rows::Double(rows.view()), &weights[..]));
    let players = (&case.player_of[..], case.players);
    let explainer =
        TreeExplainer::new(Arc::clone(&case.ensemble), players, background, Level::new(), &Workers::default()).unwrap();
    assert!(explainer.pieces.iter().any(|piece| !piece.choose(explainer.demand(64, false)).tables.is_empty()));
    case.assert_equals_enumeration();
}

#[test]
fn threads_change_no_bit() {
    for background in [0, 30] {
        let case = random_case(5, 30_000, background);
        assert_eq!(case.explain(&Request::Values, Level::new(), 1), case.explain(&Request::Values, Level::new(), 3));
    }
}

/// One leaf is worth 1, behind a test of every column, so symmetry and efficiency fix the values.
#[test]
fn a_path_of_many_players_stays_exact() {
    for (columns, has_background) in [(60, false), (60, true), (150, false), (150, true)] {
        let mut draft = Draft::new(columns, Precision::Double, vec![0.0]);
        draft.splits =
            (0..columns as u32).map(|column| Split { column, missing_left: false, rule: Rule::AtMost(0.0) }).collect();
        let tree = Tree::build(2 * columns + 1, 0..1, |node, values| {
            if node < columns {
                return Ok(Node::Branch { split: node, children: [node + 1, node + 1 + columns] });
            }
            values.push(f64::from(node == columns));
            Ok(Node::Leaf { cover: if node == columns { 1.0 } else { 2_f64.powi((2 * columns - node) as i32) } })
        });
        draft.trees.push(tree.unwrap());
        let case = Case {
            ensemble: Arc::new(draft.finish().unwrap()),
            player_of: (0..columns as u32).collect(),
            players: columns,
            rows: Array2::zeros((1, columns)),
            background: has_background.then(|| (Array2::ones((1, columns)), vec![1.0])),
        };
        let values = case.explain(&Request::Values, Level::new(), 1).0;
        assert_close(values.as_slice().unwrap(), &vec![1.0 / columns as f64; columns], "a long path");
    }
}
