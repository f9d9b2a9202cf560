import pytest


@pytest.fixture
def assert_matches_file(request):
    """Compare a text with `expected/TEST_MODULE/FILE_NAME`. `--update-expected` rewrites it."""

    def compare(text, file_name):
        path = request.path.parent / "expected" / request.path.stem / file_name
        if request.config.getoption("--update-expected"):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        assert text == path.read_text()

    return compare
