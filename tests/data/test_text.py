"""Tables as people save them."""

import numpy as np
import pytest

from tiltjax.data import load_events
from tiltjax.errors import TiltjaxError

HEADER = "mass_1,mass_ratio,redshift,a_1,a_2,cos_tilt_1,cos_tilt_2,prior\n"
ROWS = "35.5,0.8,0.25,0.1,0.2,-0.5,1,1.5e-03\n30,1,0.5,0.3,0.4,0.25,-0.75,2.5e+03\n"
CLEAN = HEADER + ROWS
VALUES = [[35.5, 0.8, 0.25, 0.1, 0.2, -0.5, 1, 0.0015], [30, 1, 0.5, 0.3, 0.4, 0.25, -0.75, 2500]]
SEMICOLONS = CLEAN.replace(",", ";")


def each_line(template, text=CLEAN):
    return "".join(template.format(line) + "\n" for line in text.splitlines())


READABLE = {
    "clean": CLEAN,
    **{
        f"separated by {separator!r}": CLEAN.replace(",", separator)
        for separator in (";", "\t", "|", "   ", ", ", " \t")
    },
    "capitals and spaces": HEADER.title().replace("_", " ") + ROWS,
    "crlf and byte-order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,,,,,\n"),
    "title": "Posterior of mass_1, redshift, prior\nMade in 2024,,,\n\n" + CLEAN,
    "commented header": "# a note\n# " + CLEAN.replace(",", " ") + "# the end",
    "two commented headers": "".join(f"# {HEADER}{row}\n" for row in ROWS.split()),
    "fortran": HEADER + ROWS.replace("e", "D"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": each_line('"{}"', SEMICOLONS.replace(".", ",")).replace(";", '","'),
    "index column": "," + HEADER + each_line("7,{}", ROWS),
    "trailing separators": each_line("{},"),
    "a column of words": "note," + HEADER + each_line('"fine, v1.0",{}', ROWS),
}
REFUSED = {
    "no line names the columns": ROWS,
    "line 3 has 7 values": CLEAN[:-9],
    "line 2 has 15 values.*semicolons": CLEAN.replace(".", ","),
    "line 3, column 'mass_1': '1,030' is not a number.*thousands": SEMICOLONS.replace("\n30", "\n1,030"),
    "line 2, column 'redshift': the value is missing": CLEAN.replace("0.8,0.25", "0.8,"),
    "line 2, column 'a_1': 'n/a' is not a number": CLEAN.replace("0.1", "n/a"),
    "line 2, column 'mass_1': '#DIV/0!' is not a number": CLEAN.replace("35.5", "#DIV/0!"),
    "'prior' appears twice": "Prior," + HEADER + each_line("1,{}", ROWS),
    "line 4, column 'mass_1': 'mass_1' is not a number": CLEAN + CLEAN,
    "no samples": HEADER,
}


@pytest.mark.parametrize("text", READABLE.values(), ids=READABLE)
def test_gives_the_clean_result(text, tmp_path):
    (tmp_path / "event.csv").write_bytes(text.encode())
    columns = load_events(tmp_path / "event.csv")["event"].columns
    assert np.column_stack([columns[name] for name in HEADER.strip().split(",")]).tolist() == VALUES


@pytest.mark.parametrize("message", REFUSED)
def test_names_the_cause(message, tmp_path):
    (tmp_path / "event.csv").write_text(REFUSED[message])
    with pytest.raises(TiltjaxError, match=f"event.csv.*{message}"):
        load_events(tmp_path / "event.csv")
