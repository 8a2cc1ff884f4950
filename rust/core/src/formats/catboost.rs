//! CatBoost's binary models.

use std::collections::BTreeMap;

use serde_json::Value;

use super::catboost_counts::Statistics;
use super::flatbuffer::{Buffer, Table};
use super::{Header, LOGISTIC, Link, Model, checked_outputs};
use crate::ensemble::{Derived, Draft, Node, Precision, Rule, Split, Tree};
use crate::error::{damaged, item, require};
use crate::{Error, Result};

const MAX_DEPTH: usize = 16;
const NAN_GOES_HIGH: u8 = 2;

/// The fields of the table that describes the trees.
mod field {
    pub const OUTPUTS: usize = 0;
    pub const SPLITS: usize = 1;
    pub const SIZES: usize = 2;
    pub const STARTS: usize = 3;
    pub const CATEGORICAL: usize = 4;
    pub const FLOATS: usize = 5;
    pub const ONE_HOT: usize = 6;
    pub const STATISTICS: usize = 7;
    pub const LEAF_VALUES: usize = 8;
    pub const LEAF_WEIGHTS: usize = 9;
    pub const STEPS: usize = 10;
    pub const VALUE_OF_NODE: usize = 11;
    pub const ESTIMATED: usize = 13;
    pub const SCALE: usize = 14;
    pub const BIAS: usize = 15;
    pub const BIASES: usize = 16;
}

/// What CatBoost compares in place of a label.
pub fn hash_label(label: &[u8]) -> i32 {
    naive_cityhash::cityhash64(label) as i32
}

/// CatBoost numbers float and categorical features apart. This holds the column of each.
#[derive(Default)]
pub(super) struct Columns {
    floats: BTreeMap<i32, u32>,
    categorical: BTreeMap<i32, u32>,
    names: BTreeMap<u32, String>,
}

impl Columns {
    pub fn float(&self, index: i32) -> Result<u32> {
        self.floats.get(&index).copied().ok_or_else(|| damaged(format!("float feature {index} does not exist")))
    }

    pub fn categorical(&self, index: i32) -> Result<u32> {
        self.categorical
            .get(&index)
            .copied()
            .ok_or_else(|| damaged(format!("categorical feature {index} does not exist")))
    }

    fn read(trees: Table) -> Result<Self> {
        let mut columns = Self::default();
        let kinds = [
            (field::FLOATS, [1, 2, 4], &mut columns.floats),
            (field::CATEGORICAL, [0, 1, 2], &mut columns.categorical),
        ];
        for (kind, [index, column, name], by_index) in kinds {
            for feature in trees.tables(kind)? {
                let column = feature.scalar(column, u32::MAX)?;
                by_index.insert(feature.scalar(index, -1)?, column);
                columns.names.insert(column, feature.text(name)?.into());
            }
        }
        Ok(columns)
    }

    fn count(&self) -> usize {
        self.names.keys().last().map_or(0, |&last| last as usize + 1)
    }
}

pub fn load(bytes: &[u8]) -> Result<Model> {
    let mut rest = bytes.strip_prefix(b"CBM1").ok_or_else(|| damaged("it is not a CatBoost model"))?;
    let buffer = Buffer::take(&mut rest)?;
    let (core, trees) = (buffer.root()?, buffer.root()?.table(1)?);
    require!(
        trees.tables(field::ESTIMATED)?.is_empty(),
        Unsupported,
        "a CatBoost model with text or embedding features"
    );
    let outputs = checked_outputs(trees.scalar(field::OUTPUTS, 1_u32)? as usize)?;
    let mut base = trees.list(field::BIASES)?;
    if base.is_empty() {
        base = vec![trees.scalar(field::BIAS, 0.0)?; outputs];
    }
    require!(base.len() == outputs, Damaged, "it has {} intercepts for {outputs} outputs", base.len());
    let columns = Columns::read(trees)?;
    let mut draft = Draft::new(columns.count(), Precision::Single, base);
    read_splits(trees, &columns, rest, &mut draft)?;
    draft.trees = Forest::read(trees, outputs)?.trees()?;
    Ok(Model { ensemble: draft.finish()?, header: read_header(core, columns)? })
}

/// Splits are numbered through the float borders, the one-hot labels and the statistics' borders.
fn read_splits(trees: Table, columns: &Columns, tail: &[u8], draft: &mut Draft) -> Result<()> {
    let split = |column: usize, missing_left, border: f32| Split {
        column: column as u32,
        missing_left,
        rule: Rule::AtMost(border.into()),
    };
    for feature in trees.tables(field::FLOATS)? {
        let missing_high = feature.scalar(0, 0_u8)? != 0 && feature.scalar(5, 0_u8)? == NAN_GOES_HIGH;
        let column = columns.float(feature.scalar(1, -1)?)? as usize;
        draft.splits.extend(feature.list(3)?.into_iter().map(|border| split(column, !missing_high, border)));
    }
    for feature in trees.tables(field::ONE_HOT)? {
        for label in feature.list(1)? {
            draft.splits.push(split(draft.columns + draft.derived.len(), true, 0.5));
            draft.derived.push(Derived::Indicator { column: columns.categorical(feature.scalar(0, -1)?)?, label });
        }
    }
    let features = trees.tables(field::STATISTICS)?;
    let statistics = if features.is_empty() { Statistics::default() } else { Statistics::read(tail, columns)? };
    for feature in features {
        let column = draft.columns + draft.derived.len();
        draft.splits.extend(feature.list(1)?.into_iter().map(|border| split(column, true, border)));
        draft.derived.push(statistics.derived(feature.table(0)?)?);
    }
    draft.counts = statistics.counts;
    Ok(())
}

/// The nodes and leaves of all trees, end to end.
struct Forest {
    outputs: usize,
    scale: f64,
    splits: Vec<u32>,
    sizes: Vec<u32>,
    starts: Vec<u32>,
    values: Vec<f64>,
    weights: Vec<f64>,
    /// For trees that are not symmetric: the distances to a node's two children, low half first.
    steps: Vec<u32>,
    value_of_node: Vec<u32>,
}

impl Forest {
    fn read(trees: Table, outputs: usize) -> Result<Self> {
        Ok(Self {
            outputs,
            scale: trees.scalar(field::SCALE, 1.0)?,
            splits: trees.list(field::SPLITS)?,
            sizes: trees.list(field::SIZES)?,
            starts: trees.list(field::STARTS)?,
            values: trees.list(field::LEAF_VALUES)?,
            weights: trees.list(field::LEAF_WEIGHTS)?,
            steps: trees.list(field::STEPS)?,
            value_of_node: trees.list(field::VALUE_OF_NODE)?,
        })
    }

    fn trees(&self) -> Result<Vec<Tree>> {
        let total: usize = self.sizes.iter().map(|&size| size as usize).sum();
        require!(
            total == self.splits.len() && self.sizes.len() == self.starts.len(),
            Damaged,
            "some trees are missing"
        );
        let mut leaves = 0;
        let mut tree = |start: usize, size: usize| {
            let tree =
                if self.steps.is_empty() { self.symmetric(start, size, leaves) } else { self.free(start, size) }?;
            leaves += tree.branches.len() + 1;
            require!(leaves * self.outputs <= self.values.len(), Damaged, "some leaves are missing");
            Ok(tree)
        };
        self.starts.iter().zip(&self.sizes).map(|(&start, &size)| tree(start as usize, size as usize)).collect()
    }

    fn leaf(&self, leaf: usize, values: &mut Vec<f64>) -> Result<Node> {
        let own = self.values.chunks_exact(self.outputs).nth(leaf).ok_or_else(|| damaged("some leaves are missing"))?;
        require!(values.len() < self.values.len(), Damaged, "a tree has more leaves than the model");
        values.extend(own.iter().map(|value| self.scale * value));
        Ok(Node::Leaf { cover: if self.weights.is_empty() { 0.0 } else { item(&self.weights, leaf, "leaf_weights")? } })
    }

    /// Nodes are numbered as in a heap. The last split is the root, as in CatBoost's own values.
    fn symmetric(&self, start: usize, depth: usize, first_leaf: usize) -> Result<Tree> {
        require!(depth <= MAX_DEPTH, Damaged, "a symmetric tree is {depth} levels deep");
        let branches = (1 << depth) - 1;
        Tree::build(2 * branches + 1, 0..self.outputs, |node, values| match node.checked_sub(branches) {
            Some(leaf) => self.leaf(first_leaf + leaf, values),
            None => {
                let split = item(&self.splits, start + depth - 1 - (node + 1).ilog2() as usize, "the splits")? as usize;
                Ok(Node::Branch { split, children: [2 * node + 1, 2 * node + 2] })
            }
        })
    }

    /// A step of zero ends in the node's own leaf, which is numbered after the nodes.
    fn free(&self, start: usize, size: usize) -> Result<Tree> {
        Tree::build(2 * size, 0..self.outputs, |node, values| {
            let at = start + node % size;
            let steps = item(&self.steps, at, "the steps")? as usize;
            if node >= size || steps == 0 {
                return self.leaf(item(&self.value_of_node, at, "the leaves")? as usize / self.outputs, values);
            }
            let children = [steps & 0xffff, steps >> 16].map(|step| node + if step == 0 { size } else { step });
            Ok(Node::Branch { split: item(&self.splits, at, "the splits")? as usize, children })
        })
    }
}

fn read_header(core: Table, columns: Columns) -> Result<Header> {
    let mut header = Header {
        categorical: columns.categorical.values().map(|&column| column as usize).collect(),
        ..Header::default()
    };
    if columns.names.iter().any(|(column, name)| !name.is_empty() && *name != column.to_string()) {
        header.feature_names = columns.names.into_values().collect();
    }
    for entry in core.tables(2)? {
        let json = || serde_json::from_str::<Value>(entry.text(1)?).map_err(|error| damaged(error.to_string()));
        match entry.text(0)? {
            "params" => {
                if let Some(loss) = json()?["loss_function"]["type"].as_str() {
                    (header.link, header.objective) = (link(loss)?, loss.into());
                }
            }
            "class_params" => header.classes = classes(&json()?),
            _ => {}
        }
    }
    Ok(header)
}

/// The classes that training saw. One that was only declared has no output.
fn classes(parameters: &Value) -> Vec<Value> {
    let list = |key: &str| parameters[key].as_array().cloned().unwrap_or_default();
    let (names, seen) = (list("class_names"), list("class_to_label"));
    let name = |number: Value| number.as_f64().and_then(|at| names.get(at as usize)).cloned().unwrap_or(number);
    if seen.is_empty() { names } else { seen.into_iter().map(name).collect() }
}

fn link(loss: &str) -> Result<Option<Link>> {
    const OTHERS: &str = "RMSE MAE MAPE Quantile MultiQuantile Expectile LogLinQuantile Lq Huber LogCosh \
        RMSPE Cox SurvivalAft MultiRMSE MultiRMSEWithMissingValues PairLogit PairLogitPairwise \
        YetiRank YetiRankPairwise LambdaMart StochasticFilter StochasticRank QueryRMSE QuerySoftMax QueryCrossEntropy \
        GroupQuantile Combination UserPerObjMetric UserQuerywiseMetric PythonUserDefinedPerObject PythonUserDefinedMultiTarget";
    match loss {
        "Logloss" | "CrossEntropy" | "Focal" | "MultiLogloss" | "MultiCrossEntropy" => Ok(Some(LOGISTIC)),
        "MultiClassOneVsAll" => Ok(Some(Link::OneVsRest { scale: 1.0 })),
        "Poisson" | "Tweedie" => Ok(Some(Link::Exp)),
        "RMSEWithUncertainty" => Ok(Some(Link::MeanAndSpread)),
        "MultiClass" => Ok(Some(Link::Softmax)),
        _ if OTHERS.split_ascii_whitespace().any(|known| known == loss) => Ok(None),
        _ => Err(Error::Unsupported(format!("the CatBoost objective {loss:?}"))),
    }
}
