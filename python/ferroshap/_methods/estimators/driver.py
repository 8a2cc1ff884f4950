"""Runs many rows' estimators together, so that the model sees a few large batches."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ferroshap._data.draws import Draws
from ferroshap._methods.estimators.estimator import Estimate, Estimating
from ferroshap._types import Floats

Requests = list[tuple[int, Draws]]


def drive(
    estimators: Iterable[Estimating], predict: Callable[[Requests], Floats], batch_rows: int, outputs: int
) -> Iterator[tuple[int, Estimate]]:
    """Yield each estimator's position and result as it finishes."""
    waiting = enumerate(estimators)
    ready: list[tuple[int, Estimating, list[Floats] | None]] = []
    while True:
        asking: list[tuple[int, Estimating, list[Draws]]] = []
        size = 0
        while ready or size < batch_rows:
            if not ready:
                if (fresh := next(waiting, None)) is None:
                    break
                ready.append((*fresh, None))
            row, estimator, answers = ready.pop()
            try:
                wanted = next(estimator) if answers is None else estimator.send(answers)
            except StopIteration as finished:
                yield row, finished.value
                continue
            asking.append((row, estimator, wanted))
            size += sum(draws.size for draws in wanted)
        if not asking:
            return
        requests = [(row, draws) for row, _, wanted in asking for draws in wanted]
        answered = iter(_answer(requests, predict, 2 * batch_rows, outputs))
        ready = [(row, estimator, [next(answered) for _ in wanted]) for row, estimator, wanted in asking]


def _answer(requests: Requests, predict: Callable[[Requests], Floats], limit: int, outputs: int) -> list[Floats]:
    found = [predict(batch) for batch in _batches(requests, limit)]
    flat = found[0] if len(found) == 1 else np.concatenate([np.empty((0, outputs)), *found])
    ends = np.cumsum([draws.size for _, draws in requests]).tolist()
    shaped = zip(ends, requests, strict=True)
    return [
        flat[end - draws.size : end].reshape(len(draws.places), len(draws.design), outputs)
        for end, (_, draws) in shaped
    ]


def _batches(requests: Requests, limit: int) -> Iterator[Requests]:
    """The same model rows in the same order, at most `limit` at a time."""
    batch: Requests = []
    size = 0
    for row, draws in requests:
        for part in _parts(draws, limit):
            if size + part.size > limit:
                yield batch
                batch, size = [], 0
            batch.append((row, part))
            size += part.size
    if batch:
        yield batch


def _parts(draws: Draws, limit: int) -> Iterator[Draws]:
    design, places, backgrounds = draws
    step = max(1, limit // max(1, len(design)))
    for start in range(0, len(places), step):
        for first in range(0, len(design), limit):
            yield Draws(design[first : first + limit], places[start : start + step], backgrounds[start : start + step])
