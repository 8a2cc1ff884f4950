"""Model files, recognised by their contents."""

from codecs import BOM_UTF8
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from ferroshap._loaders import catboost, lightgbm, xgboost
from ferroshap._model.model import Model
from ferroshap.errors import ModelError, StorageError, UnsupportedError


@dataclass(frozen=True)
class ModelFile:
    """The contents travel with a pickled explainer, so the file need not."""

    name: str
    data: bytes

    @classmethod
    def read(cls, path: str | PathLike[str]) -> Self:
        try:
            return cls(str(path), Path(path).expanduser().read_bytes().removeprefix(BOM_UTF8))
        except OSError as error:
            raise StorageError(f"cannot read the model {path}: {error.strerror}") from error

    def load(self) -> Model | None:
        start = self.data[:64].lstrip()
        try:
            if start.startswith(b"CBM1"):
                return catboost.from_bytes(self.data)
            if start.startswith(b"tree"):
                return lightgbm.from_bytes(self.data)
            if start.startswith(b"{"):
                is_catboost = b'"features_info"' in self.data and b'"gradient_booster"' not in self.data
                return self._through_catboost() if is_catboost else xgboost.from_bytes(self.data.lstrip())
        except ModelError as error:
            raise ModelError(f"{self.name}: {error}") from None
        raise ModelError(
            f"{self.name} is not an XGBoost (.json, .ubj), LightGBM (.txt) or CatBoost (.cbm, .json) model. "
            "Pickles are never opened; load one that you trust yourself, and pass the model"
        )

    def _through_catboost(self) -> Model | None:
        try:
            from catboost import CatBoost, CatBoostError
        except ImportError:
            raise UnsupportedError(
                f"{self.name} is CatBoost JSON, which needs catboost installed; .cbm does not"
            ) from None
        with TemporaryDirectory() as folder:
            path = Path(folder, "model.json")
            path.write_bytes(self.data)
            try:
                return catboost.load(CatBoost().load_model(str(path), format="json"))
            except CatBoostError as error:
                raise ModelError(f"the model is damaged or incomplete: {error}") from error
