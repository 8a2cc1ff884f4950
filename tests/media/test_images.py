import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from ferroshap import explain_image
from ferroshap.errors import InputError

PIXELS = np.random.default_rng(0).integers(256, size=(10, 14, 3), dtype=np.uint8)


class Brightness:
    def __init__(self):
        self.batches = []

    def __call__(self, batch):
        self.batches.append(batch)
        return [np.sum(image, dtype=float) for image in batch]


def by_region(result, numbers):
    return np.bincount(result.segments.ravel(), np.atleast_3d(numbers).sum(axis=2).ravel())


@pytest.mark.parametrize(
    ("image", "baseline", "difference"),
    [
        (PIXELS, [1, 2, 3], PIXELS - np.array([1.0, 2, 3])),
        (PIXELS.transpose(2, 0, 1), [1, 2, 3], PIXELS - np.array([1.0, 2, 3])),
        (PIXELS.transpose(2, 0, 1), PIXELS[::-1].transpose(2, 0, 1), PIXELS - 1.0 * PIXELS[::-1]),
        (PIXELS[..., 0] / 2, 0.25, PIXELS[..., 0] / 2 - 0.25),
        (Image.fromarray(PIXELS), Image.fromarray(PIXELS[::-1]), PIXELS - 1.0 * PIXELS[::-1]),
    ],
)
def test_the_model_gets_images_in_the_callers_form(image, baseline, difference):
    result = explain_image(model := Brightness(), image, baseline, segments=(2, 3))
    assert_allclose(result.values, by_region(result, difference), atol=1e-9)
    [first] = model.batches[0]
    assert type(first) is type(image) and np.asarray(first).dtype == np.asarray(image).dtype
    assert_array_equal(first, image)


def test_the_defaults_are_a_grid_a_blur_and_few_calls():
    result = explain_image(model := Brightness(), PIXELS)
    images = np.concatenate(model.batches)
    assert result.shape == (64,) and result.segments[0, -1] == 7
    assert len(np.unique(images, axis=0)) == len(images) <= 500
    assert max(map(len, model.batches)) <= 32
    assert images[1].std() < PIXELS.std() / 2 and images[1].mean() == pytest.approx(PIXELS.mean(), abs=2)


def test_regions_that_equal_the_baseline_cost_nothing():
    image = np.zeros((6, 6))
    image[0, 0], image[5, 5] = 2, 3
    result = explain_image(model := Brightness(), image, 0)
    assert_allclose(result.values, image.ravel(), atol=1e-12)
    assert sum(map(len, model.batches)) == 4


def test_the_callers_labels_name_the_regions():
    labels = np.where(PIXELS[..., 0] > 99, -4, 70)
    result = explain_image(Brightness(), PIXELS, 0, segments=labels)
    assert result.feature_names == ["region -4", "region 70"]
    assert_allclose(result.values, [PIXELS[labels == -4].sum(), PIXELS[labels == 70].sum()])
    assert_array_equal(result[["region 70"]].segments, np.where(labels == 70, 0, -1))


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.ones((2, 5, 5, 3)), {}, "one image at a time"),
        ("cat.png", {}, "not a str"),
        (np.full((5, 5), np.nan), {}, "NaN"),
        (Image.fromarray(PIXELS).convert("P"), {}, "convert"),
        (PIXELS, {"baseline": -1}, "0 to 255"),
        (PIXELS, {"baseline": [0, 0]}, "3 channels"),
        (PIXELS, {"baseline": PIXELS[1:]}, "same shape"),
        (PIXELS, {"segments": 11}, "1 to 10 rows"),
        (PIXELS, {"segments": np.zeros((14, 10), int)}, r"\(10, 14\)"),
        (PIXELS, {"segments": PIXELS[..., 0] / 7}, "whole numbers"),
    ],
)
def test_bad_input_is_refused(image, options, message):
    with pytest.raises(InputError, match=message):
        explain_image(Brightness(), image, **options)


def test_the_picture_shows_the_highest_output_over_its_regions():
    def model(batch):
        left, right = batch[:, :, :2].sum(axis=(1, 2)), batch[:, :, 2:].sum(axis=(1, 2))
        return np.column_stack([-9 * left, 2 * left - right])

    result = explain_image(model, np.ones((4, 4)), 0, segments=(1, 2))
    colours = result.plot.image().images[1].get_array()
    left, right = colours[3, 1], colours[0, 2]
    assert left[0] > left[2] and right[0] < right[2] and left[3] == pytest.approx(2 * right[3])
    assert result.plot.image(output=0).images[1].get_array()[0, 2, 3] == 0
