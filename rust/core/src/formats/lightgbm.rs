//! LightGBM's text models.

use std::str::FromStr;

use serde_json::Value;

use super::{Header, LOGISTIC, Link, Model, checked_outputs};
use crate::ensemble::{Draft, LinearLeaf, Node, Precision, Rule, Split, Tree};
use crate::error::{damaged, item, require};
use crate::{Error, Result};

/// The `key=value` lines of the header or of one tree.
struct Fields<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Fields<'a> {
    fn find(&self, key: &str) -> Option<&'a str> {
        self.0.iter().find(|field| field.0 == key).map(|field| field.1)
    }

    fn words(&self, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.find(key).unwrap_or_default().split_ascii_whitespace()
    }

    /// Empty if it is absent.
    fn list<T: FromStr>(&self, key: &str) -> Result<Vec<T>> {
        self.words(key).map(|word| word.parse().map_err(|_| damaged(format!("{key} holds {word:.40}")))).collect()
    }

    fn count(&self, key: &str) -> Result<usize> {
        item(&self.list(key)?, 0, key)
    }
}

pub fn load(bytes: &[u8]) -> Result<Model> {
    let text = str::from_utf8(bytes).map_err(|_| damaged("it is not UTF-8 text"))?;
    let (body, trailer) = split_after_trees(text)?;
    let mut sections = body
        .split("\nTree=")
        .map(|section| Fields(section.lines().map(|line| line.split_once('=').unwrap_or((line, ""))).collect()));
    let head = sections.next().ok_or_else(|| damaged("it has no header"))?;
    let outputs = checked_outputs(head.count("num_tree_per_iteration")?)?;
    let mut draft =
        Draft::new(head.count("max_feature_idx")?.saturating_add(1), Precision::DoubleWithZeroBand, vec![0.0; outputs]);
    let sections: Vec<Fields> = sections.collect();
    let whole = head.find("tree_sizes").is_none() || head.words("tree_sizes").count() == sections.len();
    require!(whole && sections.len().is_multiple_of(outputs), Damaged, "some trees are missing");
    let scale = if head.find("average_output").is_some() { outputs as f64 / sections.len() as f64 } else { 1.0 };
    for (index, fields) in sections.iter().enumerate() {
        let tree = read_tree(fields, index % outputs, scale, &mut draft.splits)?;
        draft.trees.push(tree);
    }
    Ok(Model { ensemble: draft.finish()?, header: read_header(&head, trailer)? })
}

/// Old releases write no line after the last tree. Their importances come next, as in newer ones.
fn split_after_trees(text: &str) -> Result<(&str, &str)> {
    let ends = ["\nend of trees", "\nfeature importances:", "\nfeature_importances:"];
    let end = ends.iter().find_map(|end| text.find(end));
    Ok(text.split_at(end.ok_or_else(|| damaged("the file ends before its trees do"))?))
}

/// What follows the parameters. Without those last lines a file would lose its category labels.
fn after_parameters(trailer: &str) -> Result<&str> {
    if let Some((_, last)) = trailer.split_once("\nend of parameters") {
        return Ok(last);
    }
    let predates_parameters =
        trailer.starts_with("\nfeature importances:") || trailer.contains("\npandas_categorical:");
    require!(predates_parameters, Damaged, "the file ends before its parameters do");
    Ok(trailer.find("pandas_categorical:").map_or("", |start| &trailer[start..]))
}

fn read_header(head: &Fields, trailer: &str) -> Result<Header> {
    let mut feature_names: Vec<String> = head.words("feature_names").map(String::from).collect();
    if feature_names.iter().enumerate().all(|(column, name)| *name == format!("Column_{column}")) {
        feature_names.clear();
    }
    let is_categorical = |(_, range): &(usize, &str)| !range.starts_with('[') && *range != "none";
    let mut categorical: Vec<usize> =
        head.words("feature_infos").enumerate().filter(is_categorical).map(|(column, _)| column).collect();
    // A categorical feature that no split could use shows only among the parameters.
    let declared = trailer.lines().find_map(|line| line.strip_prefix("[categorical_feature: ")?.strip_suffix(']'));
    categorical.extend(
        declared.into_iter().flat_map(|list| list.split(',')).filter_map(|column| column.parse::<usize>().ok()),
    );
    categorical.sort_unstable();
    categorical.dedup();
    let last = after_parameters(trailer)?;
    let json = if last.trim().is_empty() { "null" } else { last.trim().trim_start_matches("pandas_categorical:") };
    let labels: Option<Vec<Vec<Value>>> =
        serde_json::from_str(json).map_err(|error| damaged(format!("pandas_categorical: {error}")))?;
    let labels = labels.into_iter().flatten().enumerate().collect();
    let largest =
        |(column, range): (usize, &str)| Some((column, range.strip_prefix("[0:")?.strip_suffix(']')?.parse().ok()?));
    let largest_codes = head.words("feature_infos").enumerate().filter_map(largest).collect();
    let objective = head.words("objective").next().unwrap_or("custom").to_owned();
    let link = link(head, &objective)?;
    Ok(Header { feature_names, categorical, labels, largest_codes, link, objective, ..Header::default() })
}

fn link(head: &Fields, objective: &str) -> Result<Option<Link>> {
    let scale = head.words("objective").find_map(|word| word.strip_prefix("sigmoid:")?.parse().ok()).unwrap_or(1.0);
    let is_square_root = head.words("objective").any(|word| word == "sqrt");
    Ok(match objective {
        "binary" => Some(Link::Logistic { scale }),
        "multiclassova" => Some(Link::OneVsRest { scale }),
        "cross_entropy" | "xentropy" => Some(LOGISTIC),
        "multiclass" => Some(Link::Softmax),
        "poisson" | "gamma" | "tweedie" => Some(Link::Exp),
        "cross_entropy_lambda" | "xentlambda" => Some(Link::Softplus),
        "regression" | "regression_l1" | "huber" | "fair" | "quantile" | "mape" => {
            is_square_root.then_some(Link::SignedSquare)
        }
        "lambdarank" | "rank_xendcg" | "custom" => None,
        other => return Err(Error::Unsupported(format!("the LightGBM objective {other:?}"))),
    })
}

fn read_tree(fields: &Fields, output: usize, scale: f64, splits: &mut Vec<Split>) -> Result<Tree> {
    let (leaf_values, covers) = (fields.list::<f64>("leaf_value")?, fields.list::<u64>("leaf_count")?);
    require!(leaf_values.len() == fields.count("num_leaves")?.max(1), Damaged, "a tree lacks some leaf values");
    let (columns, thresholds) = (fields.list::<u32>("split_feature")?, fields.list::<f64>("threshold")?);
    let kinds = fields.list::<u8>("decision_type")?;
    let children = [fields.list::<i32>("left_child")?, fields.list::<i32>("right_child")?];
    let mut sets = category_sets(fields)?;
    // Leaves are numbered after the branches.
    let branches = leaf_values.len() - 1;
    let mut leaf_order = Vec::new();
    let mut tree = Tree::build(2 * branches + 1, output..output + 1, |node, values| {
        if let Some(leaf) = node.checked_sub(branches) {
            values.push(scale * leaf_values[leaf]);
            leaf_order.push(leaf);
            return Ok(Node::Leaf {
                cover: if covers.is_empty() { 0.0 } else { item(&covers, leaf, "leaf_count")? as f64 },
            });
        }
        let (kind, threshold) = (item(&kinds, node, "decision_type")?, item(&thresholds, node, "threshold")?);
        require!(!threshold.is_nan(), Damaged, "a threshold is NaN");
        let default_left = kind & 2 != 0;
        let (rule, missing_left) = match (kind & 1, kind >> 2) {
            (1, 0..=2) => {
                let words = sets.get_mut(threshold as usize).and_then(Option::take);
                (
                    Rule::Listed {
                        words: words.ok_or_else(|| damaged("a split lists no categories"))?,
                        least: (-1_f32).next_up(),
                    },
                    false,
                )
            }
            (_, 0) => (Rule::AtMost(threshold), 0.0 <= threshold),
            (_, 1) => (Rule::NonzeroAtMost(threshold), default_left),
            (_, 2) => (Rule::AtMost(threshold), default_left),
            _ => return Err(Error::Unsupported(format!("the LightGBM decision type {kind}"))),
        };
        splits.push(Split { column: item(&columns, node, "split_feature")?, missing_left, rule });
        let child = |side: usize| {
            item(&children[side], node, "a child list")
                .map(|at| if at < 0 { branches + !at as usize } else { at as usize })
        };
        Ok(Node::Branch { split: splits.len() - 1, children: [child(0)?, child(1)?] })
    })?;
    if fields.find("is_linear") == Some("1") {
        let leaves = linear_leaves(fields, scale)?;
        require!(leaves.len() == leaf_values.len(), Damaged, "a tree lacks some linear leaves");
        tree.linear = leaf_order.into_iter().map(|leaf| leaves[leaf].clone()).collect();
    }
    Ok(tree)
}

fn category_sets(fields: &Fields) -> Result<Vec<Option<Box<[u32]>>>> {
    let (ends, words) = (fields.list::<usize>("cat_boundaries")?, fields.list::<u32>("cat_threshold")?);
    require!(ends.is_sorted(), Damaged, "cat_boundaries is out of order");
    Ok(ends.windows(2).map(|ends| words.get(ends[0]..ends[1]).map(Box::from)).collect())
}

fn linear_leaves(fields: &Fields, scale: f64) -> Result<Vec<LinearLeaf>> {
    let (columns, slopes) = (fields.list::<u32>("leaf_features")?, fields.list::<f64>("leaf_coeff")?);
    let mut terms = columns.into_iter().zip(slopes.into_iter().map(|slope| scale * slope));
    let leaf = |(intercept, count): (f64, usize)| {
        let terms: Vec<_> = terms.by_ref().take(count).collect();
        require!(terms.len() == count, Damaged, "a linear leaf lacks some coefficients");
        Ok(LinearLeaf { intercept: scale * intercept, terms })
    };
    fields.list("leaf_const")?.into_iter().zip(fields.list("num_features")?).map(leaf).collect()
}
