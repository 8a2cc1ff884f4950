"""Prints the tables of docs/performance.md. Arguments name the suites to run; the default is all."""

import logging
import os
import sys
import warnings
from importlib import import_module
from importlib.metadata import version

SUITES = ("trees", "outputs", "small_calls", "scaling", "black_box", "interfaces", "sampled")

if __name__ == "__main__":
    os.environ |= {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
        "SPARK_LOCAL_IP": "127.0.0.1",
    }
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    print(
        ", ".join(
            f"{package} {version(package)}" for package in ("ferroshap", "shap", "scikit-learn", "lightgbm", "catboost")
        )
    )
    for suite in sys.argv[1:] or SUITES:
        import_module(suite).main()
