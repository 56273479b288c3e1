import csv
import io

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from tasks.reporting.formats import encode_table


@given(st.lists(st.text('a\r\n=,"', min_size=1).map("a".__add__), min_size=1))
def test_csv_round_trips_cells_with_delimiters_quotes_and_newlines(cells):
    csv_text = encode_table(pa.table({"text": cells}), "csv").decode()
    rows = list(csv.reader(io.StringIO(csv_text, newline="")))
    assert rows == [["text"], *([cell] for cell in cells)]
