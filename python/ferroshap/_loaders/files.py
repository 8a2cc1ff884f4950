"""Model files, recognised by their contents."""

import re
from codecs import BOM_UTF8
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from ferroshap._loaders import catboost, lightgbm, xgboost
from ferroshap._loaders.loader import Opaque
from ferroshap._model.model import Model
from ferroshap.errors import ModelError, StorageError, UnsupportedError

#: A file's kind shows within this many bytes.
START_BYTES = 1024
#: How files start that hold a model in a form that cannot be used, and what to say of each.
REFUSED = {
    rb'booster\[0\]|0:(\[|leaf=)|\[\s*\{\s*"(nodeid|bias)"|bias:': (
        "a dump of an XGBoost model, which lacks its intercept and objective; write it with save_model instead"
    ),
    rb'\{\s*"name"\s*:\s*"tree"': "a dump of a LightGBM model; write it with save_model instead",
    rb"(?s)binf|bs64|[^{\x80].{100,300}\0{7}(gbtree|gblinear|dart)": (
        "in XGBoost's old binary format; load it with XGBoost 3.0 or older, and save it as .json or .ubj"
    ),
    rb"\x1f\x8b|PK\x03\x04|BZh|\x28\xb5\x2f\xfd|\xfd7zXZ": "compressed; unpack it first",
}


def load(path: str | PathLike[str], output: str) -> Model:
    try:
        data = Path(path).expanduser().read_bytes().removeprefix(BOM_UTF8)
    except OSError as error:
        raise StorageError(f"cannot read the model {path}: {error.strerror}") from error
    start = data[:START_BYTES].lstrip()
    for pattern, what in REFUSED.items():
        if re.match(pattern, start):
            raise ModelError(f"{path} is {what}")
    try:
        if start.startswith(b"CBM1"):
            return catboost.from_bytes(data).model(output)
        if start.startswith(b"tree"):
            return lightgbm.from_bytes(data).model(output)
        if start.startswith(b"{") and b'"features_info"' in data and b'"gradient_booster"' not in data:
            return _through_catboost(data, output)
        if start.startswith(b"{"):
            return xgboost.from_bytes(data.lstrip())[0].model(output)
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None
    raise ModelError(
        f"{path} is not an XGBoost (.json, .ubj), LightGBM (.txt) or CatBoost (.cbm, .json) model. "
        "Pickles are never opened; load one that you trust yourself, and pass the model"
    )


def _through_catboost(data: bytes, output: str) -> Model:
    try:
        from catboost import CatBoost, CatBoostError
    except ImportError:
        raise UnsupportedError("a CatBoost model in JSON needs catboost installed; a .cbm file does not") from None
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        path.write_bytes(data)
        try:
            return catboost.load(CatBoost().load_model(str(path), format="json"), output)
        except CatBoostError as error:
            raise ModelError(f"the model is damaged or incomplete: {error}") from error
        except Opaque as opaque:
            raise UnsupportedError(f"this model cannot be read from a file, because {opaque.cause}") from None
