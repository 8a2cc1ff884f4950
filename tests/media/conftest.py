import pytest


@pytest.fixture(params=["cpu", "cuda"])
def torch(request):
    """The real PyTorch, whose new tensors and modules go to one device."""
    torch = pytest.importorskip("torch")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    torch.manual_seed(0)
    with torch.device(request.param):
        yield torch
