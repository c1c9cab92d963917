import numpy as np
import pytest

from rtmmn.errors import InputError
from rtmmn.sources.tables import find_column, numbers, read_user_table, require_column


@pytest.fixture
def read(tmp_path):
    def read(text, expect=()):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_user_table(path, expect)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "onset,value\n0.5,a\n1.25,b\n",
        "\ufeffonset\tvalue\r\n0.5\ta\r\n1.25\tb",
        "onset;value\r0,5;a\r1,25;b\r",
        "sep=;\nONSET ; Value\n0,5 ; a\n\n;\n1,25 ; b\n\n",
        "Session 1,,\n,,\nonset,value,\n0.5,a,\n1.25,b,\n",
        '"onset", "value"\n"0,5", "a"\n"1,25", "b"\n',
        "# made today\n,onset,value\n0,0.5,a\n,onset,value\n1,1.25,b\n",
    ],
)
def test_every_way_of_saving_gives_the_same_table(read, text):
    table = read(text)
    assert table[find_column(table, "value")].tolist() == ["a", "b"]
    assert numbers(table, find_column(table, "onset"), "t").tolist() == [0.5, 1.25]


def test_expected_names_tell_the_header_from_a_title_as_wide(read):
    assert read("Oddball, run 1\nonset,value\n1,a\n", ["value"]).to_numpy().tolist() == [["1", "a"]]
    assert list(read("My tones\npitch\n700\n", ["pitch"])) == ["pitch"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["700,5", "750,25"], [700.5, 750.25]),
        (["1,189.5", "841"], [1189.5, 841]),
        (["1.189,5", "n/a", "1 000"], [1189.5, np.nan, 1000]),
        (["0,350", "1,050"], [0.35, 1.05]),
        (["−3", "1E-2", ".5"], [-3, 0.01, 0.5]),
    ],
)
def test_a_single_column_of_numbers(read, cells, expected):
    np.testing.assert_array_equal(numbers(read("\n".join(["x", *cells])), "x", "t"), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x\ty\n841\t1\n\n1,189\t1\n", "Line 4 .* 1189 or 1.189"),
        ("x;y\n841;1\n1.189;1\n", "Line 3 .* 1.189 or 1189"),
        ("x,y\n1,1\n700 Hz,1\n", "Line 3 .*'700 Hz'"),
        ("x,y\n1,1\ninf,1\n", "Line 3 .*'inf'"),
        ("x,y\n1,1\n2,2\n1,5,1\n", "Line 4 .* more cells"),
        ('x,y\n1,"a\n2,b\n', "line 2 .* quotation"),
        ("x,x\n1,1\n", "2 columns"),
        ("xx,y\n1,1\n", "Did you mean 'xx'"),
        ("\n\n", "empty"),
        ("x\n1\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_what_cannot_be_read_is_named(read, text, message):
    def column_x():
        table = read(text)
        return numbers(table, require_column(table, "x", "t"), "t")

    with pytest.raises(InputError, match=message):
        column_x()
