import pytest

from audiotag.utils.tables import write_table
from tests.helpers import read_rows


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "'quoted"])
def test_formulas_stay_text(tmp_path, text):
    write_table(tmp_path / "a.csv", [text], [[text]])
    assert read_rows(tmp_path / "a.csv") == [{f"'{text}": f"'{text}"}]


@pytest.mark.parametrize("cell", ["café, 鳥", 'say "hi"\r\n', "-12", -0.1234567890123])
def test_other_cells_are_unchanged(tmp_path, cell):
    write_table(tmp_path / "a.csv", ["a"], [[cell]])
    assert read_rows(tmp_path / "a.csv") == [{"a": str(cell)}]
