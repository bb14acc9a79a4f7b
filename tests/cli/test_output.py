import pytest

from cli.support.output import print_table


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("backup", 6),
        ("バックアップ", 12),
        ("cafe\u0301s", 5),
        ("go \U0001f680!", 6),
        ("a\u200bbcde", 5),
    ],
)
def test_a_column_is_as_wide_as_a_terminal_shows_its_text(name, columns, capsys):
    print_table(("NAME", "STATE"), [(name, "ok")])
    assert capsys.readouterr().out == f"{'NAME':{columns}}  STATE\n{name}  ok\n"


def test_a_cell_stays_on_its_line_and_in_its_column(capsys):
    print_table(("A", "B"), [("x\ty\nz", "ok")])
    assert capsys.readouterr().out == "A      B\nx y z  ok\n"
