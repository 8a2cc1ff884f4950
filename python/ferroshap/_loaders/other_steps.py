"""The steps of category_encoders, feature-engine and skrub, which name their results after their columns."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ferroshap._model.labels import typed

#: feature-engine's packages whose steps keep columns apart, and the steps in or beyond them that differ.
APART_PACKAGES = (
    "discretisation",
    "encoding",
    "imputation",
    "outliers",
    "preprocessing",
    "scaling",
    "selection",
    "transformation",
)
ALSO_APART = {"CyclicalFeatures", "DatetimeFeatures"}
NOT_APART = {"RandomSampleImputer"}
#: What steps append to a column's name for their results.
SUFFIXES = {"AddMissingIndicator": ["na"], "Winsorizer": ["left", "right"], "CyclicalFeatures": ["sin", "cos"]}
#: Steps that leave a column's labels as they are.
KEEPING_LABELS = {"CategoricalImputer"}


class Read(NamedTuple):
    """The columns behind one result."""

    columns: list[int]
    is_unchanged: bool = False


def trace(step: Any, library: str | None, width: int) -> list[Read] | None:
    """`None` for a step that is not known to keep columns apart."""
    names = list(getattr(step, "feature_names_in_", ()))
    if library == "skrub":
        return _of_skrub(step, names, width)
    if len(names) != width:
        return None
    if library == "category_encoders":
        return _of_category_encoders(step, names)
    return _of_feature_engine(step, names) if library == "feature_engine" else None


def labels(step: Any, library: str | None) -> dict[int, Iterable[Any]]:
    """The labels that a traced step saw in each column that it encodes, where it says."""
    seen: dict[Any, Iterable[Any]] = {}
    if library == "category_encoders":
        mapping = getattr(getattr(step, "ordinal_encoder", step), "mapping", None) or []
        seen = mapping if isinstance(mapping, dict) else {entry["col"]: entry["mapping"] for entry in mapping}
        seen = {name: codes.index for name, codes in seen.items() if hasattr(codes, "index")}  # type: ignore[misc]
    elif library == "feature_engine":  # Its lists hold only the frequent labels.
        seen = {name: codes for name, codes in getattr(step, "encoder_dict_", {}).items() if isinstance(codes, dict)}
    elif library == "skrub":
        encoders = getattr(step, "transformers_", {}).items()
        one_hot = {name: encoder for name, encoder in encoders if type(encoder).__name__ == "OneHotEncoder"}
        seen = {name: _with_numbers(encoder.categories_[0]) for name, encoder in one_hot.items()}
    return {at: seen[name] for at, name in enumerate(getattr(step, "feature_names_in_", ())) if name in seen}


def _with_numbers(texts: Iterable[Any]) -> list[Any]:
    """skrub turns labels into text before it encodes them, so what a text spells is known too."""
    return [label for text in texts for label in ([typed(text), text] if isinstance(text, str) else [text])]


def _of_category_encoders(step: Any, names: list[Any]) -> list[Read]:
    results = list(step.get_feature_names_out())
    owners: dict[Any, list[Any]] = {}
    if type(step).__name__ == "HashingEncoder":
        owners = {result: step.cols for result in results if result not in names}
    elif isinstance(mapping := getattr(step, "mapping", None), list):
        owners = {result: [entry["col"]] for entry in mapping for result in getattr(entry["mapping"], "columns", ())}
    return _by_name(names, step.cols, results, owners)


def _of_feature_engine(step: Any, names: list[Any]) -> list[Read] | None:
    kind, package = type(step).__name__, type(step).__module__.split(".")[1:2]
    if kind in NOT_APART or not (kind in ALSO_APART or set(package) & set(APART_PACKAGES)):
        return None
    owners = {f"{name}_{suffix}": [name] for name in names for suffix in SUFFIXES.get(kind, ())}
    owners = {result: owner for result, owner in owners.items() if result not in names}
    if kind == "OneHotEncoder":
        owners = {f"{name}_{label}": [name] for name, known in step.encoder_dict_.items() for label in known}
    changed = [] if package == ["selection"] or kind in KEEPING_LABELS else getattr(step, "variables_", None) or names
    return _by_name(names, changed, list(step.get_feature_names_out()), owners)


def _of_skrub(step: Any, names: list[Any], width: int) -> list[Read] | None:
    if type(step).__name__ == "SquashingScaler":
        return [Read([at]) for at in range(width)]
    made = getattr(step, "input_to_outputs_", None)
    if made is None or len(names) != width:
        return None
    owners = {result: [name] for name, results in made.items() for result in results}
    return _by_name(names, list(made), step.all_outputs_, owners)


def _by_name(names: list[Any], changed: list[Any], results: list[Any], owners: dict[Any, list[Any]]) -> list[Read]:
    """A result that no one owns is the column of its own name, or is named after a changed column."""
    position = {name: at for at, name in enumerate(names)}
    reads = []
    for result in results:
        if result in position and result not in owners:
            reads.append(Read([position[result]], is_unchanged=result not in changed))
            continue
        prefixes = [name for name in changed if str(result).startswith(f"{name}_")]
        reads.append(Read([position[name] for name in owners.get(result) or prefixes or names]))
    return reads
