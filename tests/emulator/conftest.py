from pathlib import Path

import pytest
from oracle import Runner


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--build", type=Path, default=Path(__file__).parents[2] / "build", help="the build folder"
    )


@pytest.fixture
def runner(pytestconfig: pytest.Config, tmp_path: Path) -> Runner:
    return Runner(pytestconfig.getoption("build").resolve(), tmp_path)
