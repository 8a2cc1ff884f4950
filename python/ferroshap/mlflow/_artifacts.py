"""The files of an explanation, as the artifacts of an `EvaluationResult`."""

import json
from pathlib import Path
from typing import Any

from mlflow.models.evaluation import EvaluationArtifact

from ferroshap import load


class FileArtifact(EvaluationArtifact):
    """Keeps the file's bytes, so that saving a result needs no download and changes nothing."""

    def __init__(self, uri: str, content: Any = None, data: bytes | None = None) -> None:
        super().__init__(uri, content)
        self._data = data

    def _load_content_from_file(self, local_artifact_path: str) -> Any:
        """An `Explanation`, an image, importances by name, or the report's HTML."""
        path = Path(local_artifact_path)
        self._data = path.read_bytes()
        if self.uri.endswith(".png"):
            from PIL import Image

            with Image.open(path) as image:
                return image.copy()
        if self.uri.endswith(".json"):
            return json.loads(self._data)
        return load(path) if self.uri.endswith(".parquet") else self._data.decode()

    def _save(self, output_artifact_path: str) -> None:
        if self._data is None:
            self._load()
        Path(output_artifact_path).write_bytes(self._data or b"")
