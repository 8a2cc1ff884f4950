import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import stand_ins
from numpy.testing import assert_allclose
from stand_ins import Module, Tensor

import ferroshap
from ferroshap.errors import ModelError

ROWS = np.arange(12.0).reshape(4, 3) / 4


@pytest.fixture
def stand_in(monkeypatch):
    stand_ins.install_torch(monkeypatch)


@pytest.mark.usefixtures("stand_in")
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, Tensor, scipy.sparse.csr_array])
def test_a_module_runs_for_inference_in_its_own_dtype_and_on_its_own_device(form):
    module = Module(lambda rows: 2 * rows.sum(axis=1), Tensor(np.ones(1, np.float16), "gpu"), [Module(0), Module(0)])
    module.layers[1].training = False
    result = ferroshap.explain(module, form(ROWS), form(ROWS[:1]))
    assert_allclose(result.values, 2 * (ROWS - ROWS[0]))
    assert set(module.calls) == {(np.dtype(np.float16), "gpu", False, False)}
    assert [layer.training for layer in module.modules()] == [True, True, False]


@pytest.mark.usefixtures("stand_in")
def test_a_failing_module_is_left_as_it_was():
    module = Module(lambda rows: rows @ np.ones(9))
    with pytest.raises(ModelError, match=r"float32 shaped \(1, 3\)"):
        ferroshap.explain(module, ROWS, ROWS[:1])
    assert module.training


@pytest.mark.usefixtures("stand_in")
def test_a_function_gets_tensors_like_the_callers():
    def model(batch):
        assert (batch.device, batch.dtype) == ("gpu", np.float32)
        return batch.cells.reshape(batch.shape[0], -1).sum(axis=1)

    rows = Tensor(ROWS.astype(np.float32), "gpu")
    assert_allclose(ferroshap.explain(model, rows, np.full(3, 0.1)).values, ROWS - 0.1, atol=1e-6)
    assert_allclose(ferroshap.explain_sequence(model, rows, np.zeros(3)).values, ROWS.sum(axis=1))
    assert_allclose(ferroshap.explain_image(model, rows, 0, segments=(4, 1)).values, ROWS.sum(axis=1))


@pytest.mark.parametrize("dtype", ["float64", "bfloat16"])
def test_a_real_module_is_explained_and_left_as_it_was(torch, dtype, tmp_path):
    nn, dtype = torch.nn, getattr(torch, dtype)
    module = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Tanh(), nn.Linear(4, 2)).to(dtype)
    rows = torch.randn(6, 3, requires_grad=True)
    explainer = pickle.loads(pickle.dumps(ferroshap.Explainer(module, rows)))
    result = ferroshap.explain(module, rows[0], rows)
    assert module.training and module[1].num_batches_tracked == 0
    assert_allclose(result.predictions, module.eval()(rows.to(dtype))[0].tolist(), atol=1e-2)
    assert_allclose(explainer(rows)[0].values, result.values, atol=1e-2)
    for own in (result, explainer(rows)[0], explainer(rows)[:, 1]):
        own.save(tmp_path / "values")
        assert_allclose(ferroshap.load(tmp_path / "values").data, own.data.tolist())
        assert own.plot.bar().has_data() and repr(own)


def test_whole_numbers_stay_whole_only_for_embeddings(torch):
    ids, nn = np.array([[1, 2], [3, 0]], np.int16), torch.nn
    for module, dtype in [(nn.EmbeddingBag(4, 1), torch.int64), (nn.Linear(2, 1), torch.float32)]:
        wanted = module(torch.tensor(ids, dtype=dtype))[:, 0].tolist()
        assert_allclose(ferroshap.explain(module, ids, [[0, 0]]).predictions, wanted, atol=1e-6)


def test_a_real_recurrent_module_takes_sequences(torch):
    class Last(torch.nn.GRU):
        def forward(self, batch):
            return super().forward(batch)[0][:, -1]

    module, batch = Last(3, 1, batch_first=True), torch.randn(2, 5, 3)
    result = ferroshap.explain_sequences(module, batch, ferroshap.average_event(batch), prune=0.01)
    assert_allclose(result.predictions, module(batch)[:, 0].tolist(), atol=1e-6)
    with pytest.raises(ModelError, match="returned a tuple"):
        ferroshap.explain_sequence(torch.nn.GRU(3, 1), batch[0], np.zeros(3))


def test_a_real_module_takes_images_with_channels_first(torch):
    module, image = torch.nn.Sequential(torch.nn.Conv2d(3, 2, (4, 6)), torch.nn.Flatten()), torch.rand(3, 4, 6)
    result = ferroshap.explain_image(module, image, 0, segments=(1, 2))
    terms = (module[0].weight * image).reshape(2, 3, 4, 2, 3)
    assert_allclose(result.values, terms.sum(dim=(1, 2, 4)).T.tolist(), atol=1e-6)
