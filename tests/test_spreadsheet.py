import csv
import io

from hypothesis import given
from hypothesis import strategies as st
from synthetic import draw

from sportlens.core.spreadsheet import as_written, csv_row


@given(st.lists(st.text("a=+-@'\",;\r\n\t 1"), min_size=1, max_size=3))
def test_any_text_is_one_row_and_no_formula(cells):
    [row] = csv.reader(io.StringIO(csv_row(cells) + "\n", newline=""))
    assert list(map(as_written, row)) == cells
    assert not any(cell.startswith(tuple("=+-@")) for cell in row)


def test_a_line_break_in_a_files_name_does_not_split_its_row(run, small_model):
    draw("tennis", 0).save("a\r=1+1.jpg")
    out = run("predict", "a\r=1+1.jpg", "-m", small_model, "--format=csv").out
    assert [row[0] for row in csv.reader(io.StringIO(out, newline=""))] == ["path", "a\r=1+1.jpg"]
