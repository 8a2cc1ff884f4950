import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor
from support import numeric

import ferroshap


@pytest.fixture(scope="module")
def result(labelled):
    return ferroshap.explain(*labelled)


@pytest.fixture(scope="module")
def tree():
    """A tree that takes any form of rows, and its frame of five numeric columns."""
    X, y = numeric()
    return DecisionTreeRegressor(max_depth=5, random_state=0).fit(X, y), pd.DataFrame(X)
