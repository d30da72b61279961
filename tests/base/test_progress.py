"""When a bar shows in Jupyter."""

from types import SimpleNamespace

from mmapmatrix._base import progress, progress_bar


def test_a_cell_shows_bars_only_once_it_has_taken_a_while(monkeypatch, configure, capsys):
    shell, clock = SimpleNamespace(execution_count=1), SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(progress, "_jupyter", lambda: shell)
    monkeypatch.setattr(progress, "time", clock)
    configure(quiet_cell_seconds=1000)
    progress._first_bar_at.cache_clear()

    def is_shown(asked=None):
        with progress_bar(asked, "epoch", 10) as show:
            show(10)
        return bool(capsys.readouterr().err)

    now = 0
    assert not is_shown()
    assert is_shown(True)
    now = 1001
    assert is_shown()
    shell.execution_count += 1
    assert not is_shown()


def test_a_small_count_has_no_decimals(capsys):
    with progress_bar(True, "shuffling", 24, " columns"):
        assert " 0/24 " in capsys.readouterr().err
