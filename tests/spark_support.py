"""A local Spark session for each test module that imports it."""

import shutil

import pytest


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    if not shutil.which("java"):
        pytest.skip("needs Java")

    settings = {"driver.host": "127.0.0.1", "driver.bindAddress": "127.0.0.1", "ui.enabled": "false"}
    settings |= {"sql.session.timeZone": "Asia/Tokyo", "sql.shuffle.partitions": "2"}
    settings["sql.warehouse.dir"] = str(tmp_path_factory.mktemp("spark"))
    session = (
        pytest.importorskip("pyspark.sql")
        .SparkSession.builder.master("local[2]")
        .config(map={f"spark.{key}": value for key, value in settings.items()})
        .getOrCreate()
    )
    yield session
    session.stop()
