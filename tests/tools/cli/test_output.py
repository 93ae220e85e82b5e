from rocm_ep._tools.cli.output import compile_progress, print_table


def test_a_models_text_is_neither_markup_nor_escape_codes(capsys):
    print_table(["Output"], [["[bold]y\x1b[2J"]])
    assert capsys.readouterr().out.split() == ["Output", r"[bold]y\x1b[2J"]


def test_a_log_gets_a_line_for_each_compile(capsys):
    with compile_progress() as progress:
        for step in [(0, 3), (2, 3), (3, 3), (0, 1), (1, 1)]:
            progress(*step)
    assert tuple(capsys.readouterr()) == ("", "Compiling 3 kernels\nCompiling 1 kernel\n")


def test_a_terminal_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with compile_progress() as progress:
        progress(2, 3)
    captured = capsys.readouterr()
    assert captured.out == ""
    assert "2/3" in captured.err
