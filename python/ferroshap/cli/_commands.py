"""The `ferroshap` command."""

import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

import click

import ferroshap
from ferroshap.errors import FerroshapError, InputError, LabelWarning, StorageError

FILE = click.Path(path_type=Path)
METHODS = click.Choice(get_args(ferroshap.Method))
OUTPUTS = click.Choice(get_args(ferroshap.Output))
TOP_FEATURES = 10


@click.group()
@click.version_option(ferroshap.__version__)
def commands() -> None:
    """Fast, exact SHAP explanations."""


def main() -> None:
    """Run a command. Any error is one line and a non-zero exit."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", LabelWarning)
            commands(standalone_mode=False)
    except click.Abort:
        sys.exit(130)
    except click.ClickException as error:
        click.echo(error.format_message() if len(sys.argv) == 1 else f"error: {error.format_message()}", err=True)
        sys.exit(error.exit_code)
    except Exception as error:  # A model's own code may fail in any way.
        kind = "" if isinstance(error, FerroshapError | LabelWarning) else f"{type(error).__name__}: "
        sys.exit(f"error: {kind}{_printable(str(error))}")


@commands.command()
@click.argument("model")
@click.argument("data", type=FILE)
@click.option("-o", "--out", type=FILE, required=True, help="The Parquet file to write.")
@click.option("--background", type=FILE, help="Rows that stand in for absent features, as CSV or Parquet.")
@click.option("--index", metavar="COLUMN", help="The column that labels the rows, such as a customer's id.")
@click.option("--target", metavar="COLUMN", help="The column of labels, for --output loss.")
@click.option("--offset", metavar="COLUMN", help="The column with each row's own margin, such as a base_margin.")
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="A CSV's decimal mark: 1,234.5 or 1.234,5.")
@click.option("--report", type=FILE, help="Also write an interactive HTML report.")
@click.option("--log", is_flag=True, help="Also log to a new MLflow run, at MLFLOW_TRACKING_URI.")
@click.option("--run-id", help="Log to this MLflow run.")
@click.option("--log-feature-values", is_flag=True, help="Upload the data's rows to MLflow as well.")
@click.option("--method", type=METHODS, default="auto")
@click.option("--output", type=OUTPUTS, default="auto", help="Which of the model's outputs to explain.")
@click.option("--budget", type=int, help="Model rows that a sampled method may spend on each row.")
@click.option("--tolerance", type=float, help="Stop sampling at this share of the values' range.")
@click.option("--seed", type=int, default=0)
@click.option("--n-jobs", type=int, help="Threads to use. All cores by default.")
def explain(
    model: str,
    data: Path,
    out: Path,
    background: Path | None,
    index: str | None,
    target: str | None,
    offset: str | None,
    decimal: str | None,
    report: Path | None,
    log: bool,
    run_id: str | None,
    log_feature_values: bool,
    **options: Any,
) -> None:
    """Explain the rows of DATA, a CSV or Parquet file, under MODEL, a model file or an MLflow URI."""
    from ferroshap.cli._job import Job

    if options["output"] == "loss" and target is None:
        raise click.UsageError("--output loss needs --target, the column that holds the labels")
    if options["output"] != "loss" and target is not None:
        raise click.UsageError("--target is only for --output loss")
    _check_outputs([out, *filter(None, [report])], [Path(model), data, *filter(None, [background])])
    job = Job(model, data, background, index=index, target=target, offset=offset, decimal=decimal, options=options)
    # Files are drafted beside their places, and appear only once everything has worked.
    with TemporaryDirectory(dir=out.parent) as drafts, TemporaryDirectory(dir=(report or out).parent) as report_drafts:
        out_draft, report_draft = Path(drafts, "out"), Path(report_drafts, "report")
        ferroshap.save_batches(job.results(), out_draft)
        if report or log or run_id:
            result = ferroshap.load(out_draft)
        if report:
            result.report(report_draft)
        if log or run_id:
            ferroshap.mlflow.log_explanation(result, run_id=run_id, log_feature_values=log_feature_values)
        if report:
            report_draft.replace(report)
        out_draft.replace(out)
    how = ", ".join(f"{name}: {fact}" for name, fact in job.provenance.items())
    click.echo(f"Explained {job.rows:,} rows ({_printable(how)}).")
    _print_top(job.importance)


@commands.command()
@click.option("--folder", type=FILE, default="ferroshap-demo", show_default=True, help="Where the MLflow store goes.")
def demo(folder: Path) -> None:
    """Train a model on real data, evaluate it into a local MLflow store, and print the top features."""
    from ferroshap.cli._demo import run_demo

    result, store = run_demo(folder)
    click.echo(f"Explained {len(result):,} tumour diagnoses by a random forest ({result.method} method).")
    _print_top(result.importance())
    beside = Path(sys.executable).with_name("mlflow")
    click.echo("\nTo see the plots and the report, run this and open the run's artifacts:")
    click.echo(f'  {beside if beside.exists() else "mlflow"} ui --backend-store-uri "{store}"')


def _check_outputs(outputs: list[Path], inputs: list[Path]) -> None:
    for at, output in enumerate(outputs):
        if output.resolve() in [path.resolve() for path in inputs + outputs[:at]]:
            raise InputError(f"{output} is also an input or another output; choose another name")
        if not output.parent.is_dir() or (output.exists() and not output.is_file()):
            raise StorageError(f"cannot write {output}: its folder does not exist, or it is not a regular file")


def _print_top(importance: Any) -> None:
    click.echo("Mean |SHAP value|:")
    for name, value in importance.nlargest(TOP_FEATURES).items():
        click.echo(f"{value:>12.4g}  {_printable(name)}")


def _printable(text: str) -> str:
    """On one line, and with no control characters for a terminal to act on."""
    return "".join(letter if letter.isprintable() else "?" for letter in " ".join(text.split()))
