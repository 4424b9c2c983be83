"""The example pipeline, with each of its inputs edited in turn."""

import importlib.util
import shutil
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "contrib/examples/pipeline"


def test_each_edit_gives_what_an_uncached_run_does(project):
    shutil.copytree(EXAMPLE, project.root, dirs_exist_ok=True)
    if not importlib.util.find_spec("pyarrow"):
        project.edit("config.toml", "parquet", "pickle")
    reports = []
    for edit in (
        lambda: None,
        lambda: project.edit("orders/monday.csv", "10", "11"),
        lambda: project.write("orders/wednesday.csv", "city,amount\nBogor,3\n"),
        lambda: project.edit("config.toml", "= 1", "= 0"),
        lambda: project.edit("cleaning.py", '"Solo"', '"Sala"'),
        lambda: project.edit("cleaning.py", ">= least_amount", ">= least_amount + 4"),
        lambda: project.env.update(EXCHANGE_RATE="2"),
    ):
        edit()
        reports.append(project.run("pipeline.py"))
        assert reports[-1] == project.run("pipeline.py", SEKALI_DISABLE="1")
        assert reports[-1] not in reports[:-1]

    shutil.rmtree(project.root / "tables")
    assert project.run("pipeline.py") == project.run("pipeline.py") == reports[-1]
    assert project.start("pipeline.py").communicate()[1] == ""
