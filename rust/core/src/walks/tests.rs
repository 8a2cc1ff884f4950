//! Both kernels, at every vector level, against predictions on mixes that are really built.

use std::sync::Arc;

use ndarray::{Array1, Array2, Array3, ArrayView2, Axis, s};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Background, Call, Foreign, Part, Sample, Top, Walker};
use crate::ensemble::random::{pick, random_rows, random_tree};
use crate::ensemble::{Draft, Ensemble, Precision, Rows};
use crate::games::enumerate::shapley_values;
use crate::games::sample::Sampler;
use crate::head::{Function, Head, Layer};
use crate::parallel::Workers;
use crate::vectors::{Level, levels};

const MARGINS: usize = 2;

struct Case {
    ensemble: Arc<Ensemble>,
    player_of: Vec<u32>,
    players: usize,
    rows: Array2<f64>,
    offsets: Array2<f64>,
    background: Array2<f64>,
    weights: Vec<f64>,
}

fn random_case(seed: u64, rows: usize, background_rows: usize) -> Case {
    let random = &mut Sampler::new(&[seed]);
    let (columns, players) = (1 + pick(random, 9), 1 + pick(random, 7));
    let mut draft = Draft::new(columns, [Precision::Single, Precision::Double][pick(random, 2)], vec![0.5, -1.0]);
    for depth in [8, 4, 4, 2, 1, 0] {
        let tree = random_tree(random, &mut draft, depth);
        draft.trees.push(tree);
    }
    let weights: Vec<f64> = (0..background_rows).map(|_| 0.1 + random.uniform()).collect();
    Case {
        ensemble: Arc::new(draft.finish().unwrap()),
        player_of: (0..columns).map(|_| pick(random, players) as u32).collect(),
        players,
        rows: random_rows(random, rows, columns),
        offsets: Array2::from_shape_simple_fn((rows, MARGINS), || random.uniform()),
        background: random_rows(random, background_rows, columns),
        weights: weights.iter().map(|weight| weight / weights.iter().sum::<f64>()).collect(),
    }
}

fn head(function: Option<Function>) -> Head {
    Head::new(MARGINS, function.map(|function| Layer { reads: 0..MARGINS, function }).into_iter().collect()).unwrap()
}

impl Case {
    fn margins(&self, rows: ArrayView2<f64>) -> Array2<f64> {
        let mut margins = Array2::zeros((rows.nrows(), MARGINS));
        self.ensemble.predict(&Rows::Double(rows), margins.as_slice_mut().unwrap(), &Workers::default()).unwrap();
        margins
    }

    fn truth(&self, head: &Head) -> Array3<f64> {
        let mut values = Array3::zeros((self.rows.nrows(), self.players, MARGINS));
        for (row, offsets) in self.offsets.outer_iter().enumerate() {
            let mut worth = Array2::zeros((MARGINS, 1 << self.players));
            for (coalition, mut worth) in worth.columns_mut().into_iter().enumerate() {
                let mut mixes = self.background.clone();
                for (column, _) in
                    self.player_of.iter().enumerate().filter(|(_, player)| coalition >> **player & 1 == 1)
                {
                    mixes.column_mut(column).fill(self.rows[[row, column]]);
                }
                let (margins, targets) = (self.margins(mixes.view()) + offsets, Array2::zeros((mixes.nrows(), 0)));
                let outputs = head.of_rows(Level::new(), margins.view(), targets.view()).unwrap();
                worth.assign(&Array1::from(self.weights.clone()).dot(&outputs));
            }
            for (output, worth) in worth.outer_iter().enumerate() {
                let found = shapley_values(worth.as_slice().unwrap(), &Workers::default()).unwrap();
                values.slice_mut(s![row, .., output]).assign(&Array1::from(found));
            }
        }
        values
    }

    fn with<T>(&self, level: Level, work: impl FnOnce(&Walker, &Call) -> T) -> T {
        let (ensemble, background) = (Arc::clone(&self.ensemble), Rows::Double(self.background.view()));
        let part = Part { ensemble, player_of_column: &self.player_of, first_margin: 0, background };
        let (margins, targets) = (self.margins(self.background.view()), Array2::zeros((self.rows.nrows(), 0)));
        let background = Background { weights: &self.weights, margins: margins.view(), terms: None };
        let walker = Walker::new(vec![part], self.players, background, level).unwrap();
        let rows = vec![Rows::Double(self.rows.view())];
        work(&walker, &Call { rows, terms: None, offsets: self.offsets.view(), targets: targets.view() })
    }

    fn enumerate(&self, level: Level, top: Top) -> Array3<f64> {
        let (mut values, mut base) = (Array3::zeros((self.rows.nrows(), self.players, MARGINS)), self.offsets.clone());
        let out = (values.view_mut(), base.view_mut());
        self.with(level, |walker, call| walker.enumerate(call, false, top, out, &Workers::default())).unwrap();
        values
    }

    fn sample(&self, level: Level, top: Top, rounds: u64, threads: usize) -> (Array3<f64>, Array3<f64>) {
        let exact = self.enumerate(level, Top::Native(&head(None)));
        let (mut values, mut variances, mut base) = (exact.clone(), exact.clone(), self.offsets.clone());
        let (sample, workers) = (
            Sample { seed: 0, rounds: 0..rounds, exact: exact.view() },
            Workers { threads: Some(threads), watcher: None },
        );
        let out = (values.view_mut(), variances.view_mut(), base.view_mut());
        self.with(level, |walker, call| walker.sample(call, &sample, top, out, &workers)).unwrap();
        (values, variances)
    }
}

fn largest_gap(found: &Array3<f64>, wanted: &Array3<f64>) -> f64 {
    (found - wanted).iter().fold(0.0, |largest, gap| if gap.abs() <= largest { largest } else { gap.abs() })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn enumeration_equals_the_definition(seed: u64, background_rows in 1_usize..200) {
        let (case, head) = (random_case(seed, 3, background_rows), head(Some(Function::Softmax)));
        let truth = case.truth(&head);
        for (name, level) in levels() {
            prop_assert!(largest_gap(&case.enumerate(level, Top::Native(&head)), &truth) < 1e-12, "{name}");
        }
    }

    #[test]
    fn walks_add_up_and_lie_within_their_errors(seed: u64, background_rows in 8_usize..200) {
        let (case, head) = (random_case(seed, 3, background_rows), head(Some(Function::Logistic)));
        let truth = case.truth(&head);
        for (name, level) in levels() {
            let (values, variances) = case.sample(level, Top::Native(&head), 16, 1);
            let totals = [&values, &truth].map(|values| values.sum_axis(Axis(1)).insert_axis(Axis(1)));
            prop_assert!(largest_gap(&totals[0], &totals[1]) < 1e-5, "{name}");
            for ((found, wanted), variance) in values.iter().zip(&truth).zip(&variances) {
                prop_assert!((found - wanted).abs() <= 5.0 * variance.sqrt() + 1e-6 && variance.sqrt() < 0.02, "{name}");
            }
        }
    }
}

#[test]
fn neither_threads_nor_a_foreign_head_change_a_bit() {
    let (case, head, level) = (random_case(3, 150, 140), head(Some(Function::Softmax)), Level::new());
    let call = |margins: Array2<f64>, targets: Array2<f64>| head.of_rows(level, margins.view(), targets.view());
    let (native, foreign) = (Top::Native(&head), Foreign { outputs: MARGINS, call: &call });
    let wanted = case.sample(level, native, 2, 1);
    assert_eq!(case.sample(level, native, 2, 3), wanted);
    assert_eq!(case.sample(level, Top::Foreign(&foreign), 2, 2), wanted);
    assert_eq!(case.enumerate(level, Top::Foreign(&foreign)), case.enumerate(level, native));
}
