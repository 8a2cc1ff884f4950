//! XGBoost's JSON and UBJSON models.

use serde_json::Value;

use super::document::{Document, parse_json};
use super::{Header, LOGISTIC, Link, Model, checked_outputs};
use crate::ensemble::{Draft, Node, Precision, Rule, Split, Tree};
use crate::error::{damaged, item, require};
use crate::{Error, Result};

/// XGBoost's own bound on category codes.
const MAX_CODE: i64 = 1 << 24;
/// What XGBoost adds to each gap between expectiles.
const EXPECTILE_EPSILON: f32 = 1e-6;

/// XGBoost's numbers for the unsigned types of labels, each with the bits that it has.
const UNSIGNED_TYPES: [(i64, u64); 4] = [(10, 0xFF), (12, 0xFFFF), (14, 0xFFFF_FFFF), (16, u64::MAX)];

/// The scikit-learn wrapper stops at the best iteration, and a Booster does not. `None` acts as
/// whichever of them saved the bytes.
pub fn load(bytes: &[u8], as_wrapper: Option<bool>) -> Result<Model> {
    let is_json = bytes.iter().find(|byte| **byte != b'{' && !byte.is_ascii_whitespace()) == Some(&b'"');
    let json = is_json.then(|| parse_json(bytes)).transpose()?;
    let document = json.as_ref().map_or_else(|| Document::from_ubjson(bytes), |json| Ok(Document::from_json(json)))?;
    let learner = document.get("learner")?;
    let parameters = learner.get("learner_model_param")?;
    let outputs = checked_outputs(parameters.count("num_class")?.max(parameters.count("num_target")?))?;
    let (objective, booster) = (learner.get("objective")?.text("name")?, learner.get("gradient_booster")?);
    let mut base = intercepts(parameters.text("base_score")?, objective, outputs)?;
    if booster.text("name")? == "gblinear" {
        base = vec![base[0]; outputs]; // A linear booster adds the first score to every output.
    }
    let mut draft = Draft::new(parameters.count("num_feature")?, Precision::Single, base.clone());
    let attributes = learner.get("attributes")?;
    let types = learner.list("feature_types").iter().enumerate();
    let mut header = Header {
        feature_names: learner.list("feature_names").iter().filter_map(Document::as_text).map(String::from).collect(),
        categorical: types.filter(|(_, kind)| kind.as_text() == Some("c")).map(|(column, _)| column).collect(),
        link: link(objective),
        objective: objective.into(),
        version: document.integers("version"),
        base_score: base,
        wrapper: attributes.find("scikit_learn").and_then(Document::as_text).map(String::from),
        ..Header::default()
    };
    match booster.text("name")? {
        "gblinear" => header.coefficients = Some(read_linear(booster.get("model")?, &mut draft)?),
        "gbtree" | "dart" => {
            let model = booster.find("gbtree").unwrap_or(booster).get("model")?;
            let stops = as_wrapper.unwrap_or(header.wrapper.is_some());
            let best = attributes.find("best_iteration").filter(|_| stops).map(|_| attributes.count("best_iteration"));
            let weights = [booster.floats("weight_drop"), model.floats("weight_drop")].concat();
            read_trees(model, best.transpose()?, &weights, bytes.len(), &mut draft)?;
            let encodings = model.find("cats").map_or(&[][..], |categories| categories.list("enc"));
            for (column, encoding) in encodings.iter().enumerate() {
                header.labels.extend(Some((column, labels(encoding)?)).filter(|(_, labels)| !labels.is_empty()));
            }
        }
        other => return Err(Error::Unsupported(format!("the XGBoost booster {other:?}"))),
    }
    Ok(Model { ensemble: draft.finish()?, header })
}

/// `base_score` is saved on the scale of predictions, so each objective has its way to the margin.
fn intercepts(base_score: &str, objective: &str, outputs: usize) -> Result<Vec<f64>> {
    let scores = base_score.trim_matches(['[', ']']).split(',').map(|score| score.trim().parse::<f32>());
    let mut scores =
        scores.collect::<std::result::Result<Vec<_>, _>>().map_err(|_| damaged("base_score is not a number"))?;
    if let [score] = scores[..] {
        scores = vec![score; outputs];
    }
    require!(scores.len() == outputs, Damaged, "it has {} intercepts for {outputs} outputs", scores.len());
    let margin = |at: usize| -> Result<f32> {
        Ok(match objective {
            "binary:logistic" | "reg:logistic" => -(1.0 / scores[at].clamp(1e-6, 1.0 - 1e-6) - 1.0).ln(),
            "count:poisson" | "reg:gamma" | "reg:tweedie" | "survival:cox" | "survival:aft" => scores[at].ln(),
            "reg:expectileerror" if at > 0 => {
                let gap = (scores[at] - scores[at - 1] - EXPECTILE_EPSILON).max(EXPECTILE_EPSILON);
                gap + (-(-gap).exp_m1()).ln()
            }
            "reg:squarederror"
            | "reg:linear"
            | "reg:squaredlogerror"
            | "reg:pseudohubererror"
            | "reg:absoluteerror"
            | "reg:quantileerror"
            | "reg:expectileerror"
            | "binary:logitraw"
            | "binary:hinge"
            | "multi:softmax"
            | "multi:softprob"
            | "rank:pairwise"
            | "rank:ndcg"
            | "rank:map" => scores[at],
            other => return Err(Error::Unsupported(format!("the XGBoost objective {other:?}"))),
        })
    };
    (0..outputs).map(|at| margin(at).map(f64::from)).collect()
}

fn link(objective: &str) -> Option<Link> {
    match objective {
        "binary:logistic" | "reg:logistic" | "binary:logitraw" => Some(LOGISTIC),
        "multi:softmax" | "multi:softprob" => Some(Link::Softmax),
        "count:poisson" | "reg:gamma" | "reg:tweedie" | "survival:cox" | "survival:aft" => Some(Link::Exp),
        "binary:hinge" => Some(Link::Sign),
        "reg:quantileerror" => Some(Link::Quantiles),
        "reg:expectileerror" => Some(Link::Expectiles),
        _ => None,
    }
}

fn read_linear(model: &Document, draft: &mut Draft) -> Result<Vec<f64>> {
    let mut weights: Vec<f64> = model.floats("weights").into_iter().map(f64::from).collect();
    let slopes = draft.columns.saturating_mul(draft.base.len());
    require!(weights.len().checked_sub(slopes) == Some(draft.base.len()), Damaged, "it has {} weights", weights.len());
    draft.base.iter_mut().zip(weights.split_off(slopes)).for_each(|(base, bias)| *base += bias);
    Ok(weights)
}

fn read_trees(
    model: &Document,
    best: Option<usize>,
    weights: &[f32],
    file_size: usize,
    draft: &mut Draft,
) -> Result<()> {
    let (trees, tree_info) = (model.list("trees"), model.integers("tree_info"));
    let parameters = model.get("gbtree_model_param")?;
    require!(trees.len() == parameters.count("num_trees")?, Damaged, "some trees are missing");
    let used = match (best.map(|best| best.saturating_add(1)), model.integers("iteration_indptr")) {
        (None, _) => trees.len(),
        (Some(rounds), starts) if starts.is_empty() => {
            rounds.saturating_mul(draft.base.len()).saturating_mul(parameters.count("num_parallel_tree")?.max(1))
        }
        (Some(rounds), starts) => item(&starts, rounds, "iteration_indptr")? as usize,
    };
    // One large code asks for a large bitset, so a small file gets a small allowance.
    let mut allowance = (4 << 20) + 64 * file_size;
    for (index, tree) in trees.iter().enumerate().take(used) {
        let weight = if weights.is_empty() { 1.0 } else { item(weights, index, "weight_drop")? };
        let output = item(&tree_info, index, "tree_info")? as usize;
        let tree = read_tree(tree, output, weight.into(), &mut allowance, &mut draft.splits)?;
        draft.trees.push(tree);
    }
    Ok(())
}

fn read_tree(
    tree: &Document,
    output: usize,
    weight: f64,
    allowance: &mut usize,
    splits: &mut Vec<Split>,
) -> Result<Tree> {
    let [lefts, rights, columns, default_left, kinds] =
        ["left_children", "right_children", "split_indices", "default_left", "split_type"]
            .map(|key| tree.integers(key));
    let [conditions, covers] = ["split_conditions", "sum_hessian"].map(|key| tree.floats(key));
    let width = checked_outputs(tree.get("tree_param")?.count("size_leaf_vector")?)?;
    // Releases up to 3.1.1 keep a vector for every node, and later ones a list of the leaves' vectors.
    let lists_leaves = tree.find("leaf_weights").is_some();
    let vector_key = if lists_leaves { "leaf_weights" } else { "base_weights" };
    let vectors = if width > 1 { tree.floats(vector_key) } else { Vec::new() };
    let sets = if kinds.contains(&1) { CategorySets::new(tree) } else { CategorySets::default() };
    require!(width == 1 || lefts.len() / 2 * width <= vectors.len(), Damaged, "a tree has too few leaf vectors");
    Tree::build(lefts.len(), output..output.saturating_add(width), |node, values| {
        let right = item(&rights, node, "right_children")? as usize;
        if lefts[node] == -1 {
            let vector = if lists_leaves { right } else { node };
            let leaf = if width > 1 { vectors.chunks_exact(width).nth(vector) } else { conditions.get(node..=node) };
            values.extend(leaf.unwrap_or_default().iter().map(|&value| weight * f64::from(value)));
            return Ok(Node::Leaf {
                cover: if covers.is_empty() { 0.0 } else { item(&covers, node, "sum_hessian")?.into() },
            });
        }
        let column = u32::try_from(item(&columns, node, "split_indices")?).unwrap_or(u32::MAX);
        let (left, missing_left) = (lefts[node] as usize, item(&default_left, node, "default_left")? != 0);
        let (rule, missing_left, children) = match kinds.get(node).unwrap_or(&0) {
            0 => (Rule::below(item(&conditions, node, "split_conditions")?), missing_left, [left, right]),
            // XGBoost sends listed categories right, so its sides are swapped.
            1 => (sets.rule(node, allowance)?, !missing_left, [right, left]),
            other => return Err(Error::Unsupported(format!("the XGBoost split type {other}"))),
        };
        splits.push(Split { column, missing_left, rule });
        Ok(Node::Branch { split: splits.len() - 1, children })
    })
}

#[derive(Default)]
struct CategorySets {
    nodes: Vec<i64>,
    starts: Vec<i64>,
    sizes: Vec<i64>,
    codes: Vec<i64>,
}

impl CategorySets {
    fn new(tree: &Document) -> Self {
        let keys = ["categories_nodes", "categories_segments", "categories_sizes", "categories"];
        let [nodes, starts, sizes, codes] = keys.map(|key| tree.integers(key));
        Self { nodes, starts, sizes, codes }
    }

    fn rule(&self, node: usize, allowance: &mut usize) -> Result<Rule> {
        let at = self.nodes.binary_search(&(node as i64)).map_err(|_| damaged("a split lists no categories"))?;
        let (start, size) =
            (item(&self.starts, at, "categories_segments")?, item(&self.sizes, at, "categories_sizes")?);
        let codes = self.codes.get(start as usize..).and_then(|codes| codes.get(..size as usize));
        let codes = codes.filter(|codes| codes.iter().all(|code| (0..=MAX_CODE).contains(code)));
        let codes = codes.ok_or_else(|| damaged("a split's categories are out of range"))?;
        let length = codes.iter().max().map_or(0, |&code| code as usize / 32 + 1);
        let left = allowance.checked_sub(length + codes.len());
        *allowance =
            left.ok_or_else(|| Error::Limit("the model's category codes are too large; number them from 0".into()))?;
        let mut words = vec![0; length];
        codes.iter().for_each(|&code| words[code as usize / 32] |= 1 << (code % 32));
        Ok(Rule::Listed { words: words.into(), least: 0.0 })
    }
}

fn labels(encoding: &Document) -> Result<Vec<Value>> {
    let values = encoding.integers(if encoding.find("utf8_bytes").is_some() { "utf8_bytes" } else { "values" });
    if encoding.find("offsets").is_none() {
        // Unsigned labels are stored as the signed numbers with the same bits.
        let unsigned =
            UNSIGNED_TYPES.iter().find(|(kind, _)| encoding.find("type").and_then(Document::as_integer) == Some(*kind));
        let label = |value: i64| unsigned.map_or(Value::from(value), |(_, bits)| Value::from(value as u64 & bits));
        return Ok(values.into_iter().map(label).collect());
    }
    let (bytes, offsets): (Vec<u8>, _) =
        (values.into_iter().map(|byte| byte as u8).collect(), encoding.integers("offsets"));
    require!(offsets.is_sorted(), Damaged, "category labels overlap");
    let label =
        |ends: &[i64]| bytes.get(ends[0] as usize..ends[1] as usize).map(|text| String::from_utf8_lossy(text).into());
    offsets.windows(2).map(label).collect::<Option<_>>().ok_or_else(|| damaged("a category label is cut short"))
}
