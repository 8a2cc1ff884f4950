"""Follows each feature of a Spark ML model back through the stages of its pipeline."""

from dataclasses import replace
from typing import Any

from ferroshap._loaders.spark_ml_features import Feature, Indexed, OneHot, Recoded, refuse_missing
from ferroshap.errors import UnsupportedError

ADVICE = (
    "only StringIndexer, OneHotEncoder, VectorAssembler and VectorIndexer are read, so transform the frame up to "
    "the trees, and explain that stage alone on its vector column"
)


class Trace:
    """The columns that stages take from the caller, and the features in each column that they make."""

    def __init__(self, stages: list[Any], features_column: str, width: int) -> None:
        #: The caller's columns. One that holds a whole vector appears once for each entry, with no name.
        self.given: list[str | None] = []
        #: The positions of those that a StringIndexer takes.
        self.indexed: set[int] = set()
        self.vector_column: str | None = None
        self._made: dict[str, list[Feature]] = {}
        for stage in stages:
            self._follow(stage)
        self.features = self._vector(features_column, width)
        if len(self.features) != width:
            raise UnsupportedError(
                f"the trees read {width} features, but the stages assemble {len(self.features)} from plain columns; "
                f"{ADVICE}"
            )
        #: The positions of the given columns that reach the trees, in the order of the features.
        self.columns = list(dict.fromkeys(feature.column for feature in self.features))

    def features_by_column(self) -> list[list[Feature]]:
        """Everything that any stage makes of each given column, whether or not it reaches the trees."""
        grouped: list[list[Feature]] = [[] for _ in self.given]
        for features in self._made.values():
            for feature in features:
                grouped[feature.column].append(feature)
        return grouped

    def labels_of(self, column: str) -> tuple[str, ...] | None:
        """The labels behind a column that a StringIndexer makes."""
        indexer = self._made[column][0].indexer if column in self._made else None
        return None if indexer is None else indexer.known

    def _follow(self, stage: Any) -> None:
        follow = {
            "StringIndexerModel": self._index_strings,
            "OneHotEncoderModel": self._encode,
            "VectorAssembler": self._assemble,
            "VectorIndexerModel": self._index_vector,
        }.get(kind_of(stage))
        if follow is None:
            raise UnsupportedError(f"Spark ML's {type(stage).__name__} is not a supported stage; {ADVICE}")
        follow(stage, stage.getHandleInvalid() == "keep")

    def _index_strings(self, stage: Any, keeps_invalid: bool) -> None:
        for (source, target), labels in zip(_column_pairs(stage), stage.labelsArray, strict=True):
            feature, *others = self._column(source)
            if others or feature.indexer or feature.changes:
                raise UnsupportedError(f"a StringIndexer reads {source!r}, which another stage makes; {ADVICE}")
            indexer = Indexed(tuple(labels), refuses_unseen=not keeps_invalid)
            self.indexed.add(feature.column)
            self._made[target] = [replace(feature, indexer=indexer)]

    def _encode(self, stage: Any, keeps_invalid: bool) -> None:
        for (source, target), count in zip(_column_pairs(stage), stage.categorySizes, strict=True):
            feature = self._column(source)[0]
            width = count + int(keeps_invalid) - int(stage.getDropLast())
            self._made[target] = [feature.then(OneHot(code, count, keeps_invalid)) for code in range(width)]

    def _assemble(self, stage: Any, keeps_invalid: bool) -> None:
        features = [feature for source in stage.getInputCols() for feature in self._column(source)]
        if not keeps_invalid:
            features = [feature.then(refuse_missing) for feature in features]
        self._made[stage.getOutputCol()] = features

    def _index_vector(self, stage: Any, keeps_invalid: bool) -> None:
        features = list(self._vector(stage.getInputCol(), stage.numFeatures))
        if len(features) == stage.numFeatures:  # Otherwise the trees' width is off too, which is refused.
            for at, codes in stage.categoryMaps.items():
                features[at] = features[at].then(Recoded(dict(codes), keeps_invalid))
        self._made[stage.getOutputCol()] = features

    def _column(self, name: str) -> list[Feature]:
        if name not in self._made:
            self._made[name] = [Feature(len(self.given))]
            self.given.append(name)
        return self._made[name]

    def _vector(self, name: str, width: int) -> list[Feature]:
        if name not in self._made:
            self._made[name] = [Feature(len(self.given) + at) for at in range(width)]
            self.given += [None] * width
            self.vector_column = name
        return self._made[name]


def kind_of(stage: Any) -> str:
    """The name of one of Spark's own classes. A user's subclass may do anything, so it has none."""
    return type(stage).__name__ if type(stage).__module__.startswith("pyspark.ml.") else ""


def _column_pairs(stage: Any) -> list[tuple[str, str]]:
    """Each column that a stage reads, with the one that it makes of it."""
    if stage.isSet("inputCols"):
        return list(zip(stage.getInputCols(), stage.getOutputCols(), strict=True))
    return [(stage.getInputCol(), stage.getOutputCol())]
