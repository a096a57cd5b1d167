"""The commands in terminals, pipes and shells, as real processes where that matters."""

import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import click
import psutil
import pytest
from support import DAY_AHEAD, FS, ROOT, Project, hours, load_source, weather_source

from featurestore.cli.main import main
from featurestore.storage.publishing import sole_writer

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs signals and pseudo-terminals")

TIMES = hours("2024-05-01", 60 * 24)
LAST_ISSUE = "2024-06-30 10:00"
ON_PATH = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def fleet(folder, names, times=TIMES):
    project = Project(folder).configure(
        load={"all": load_source(series="zone")}, weather={"w": weather_source()}, task=DAY_AHEAD
    )
    rows = [
        (name, t, 123_456 + 9000 * math.sin(t.hour / 4) + 50 * (n + 1) * (t.day % 5))
        for n, name in enumerate(names)
        for t in times
    ]
    project.write("load.csv", "zone,time,mw", rows)
    project.write("weather.csv", "time,temp", [(t, 20 + t.hour / 4) for t in times])
    project.fs("build")
    return project


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    """Two series with a run, and a forecast that can be scored."""
    names, folder = ["north", "the_long_named_southern_zone"], tmp_path_factory.mktemp("grid")
    project = fleet(folder, names, TIMES[:-72])
    project.fs("train", "--model", "ar")
    project.fs("forecast", "--at", "2024-06-28 09:00", exits=3)
    return fleet(folder, names)


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    project = fleet(tmp_path_factory.mktemp("many"), [f"feeder_{n:02}" for n in range(12)])
    project.fs("train", "--model", "ar")
    return project


def commands(group=main, path=()):
    for name in group.list_commands(click.Context(group)):
        command = group.get_command(click.Context(group), name)
        yield (*path, name), command
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))


def test_every_command_has_an_example_that_parses_and_json(project):
    listing = project.fs("--help").stdout
    assert "..." not in listing.partition("Commands:")[2]
    for path, command in commands():
        text = project.fs(*path, "--help").stdout
        assert max(map(len, text.splitlines())) <= 80
        assert "Example: fs " in text and path[-1] in command.epilog
        assert "--json" in text or path == ("serve",)
        options = {word for parameter in command.params for word in parameter.opts}
        assert set(re.findall(r" (--[\w-]+)", command.epilog)) <= options, path


def test_the_commands_that_write_files_say_so_in_json(grid, tmp_path):
    def result(*words):
        return json.loads(grid.fs(*words, "--json").stdout)

    made = result("dataset", "-o", tmp_path / "rows.csv")
    heading, *rows = Path(made["path"]).read_text().splitlines()
    assert (made["rows"], made["columns"], made["build"]) == (len(rows), heading.split(","), 2)
    assert "best model is" in Path(result("report")["path"]).read_text()
    assert result("runs", "promote", 1) == {"run_id": 1, "model": "ar"}


@pytest.mark.parametrize(
    "words",
    [
        ["train", "--model", "ar", "--no-save"],
        ["forecast", "--at", "2024-06-29 10:00"],
        ["score"],
        ["check"],
        ["runs"],
        ["runs", "compare", "1"],
        ["list"],
        ["list", "--series"],
        ["describe", "temperature_lag_1d"],
        ["get", "north", "the_long_named_southern_zone", "--at", "2024-06-29"],
        ["sql", "from readings order by all limit 3"],
    ],
    ids=" ".join,
)
def test_output_fits_80_columns_and_loses_no_word(grid, monkeypatch, words):
    def printed():
        return re.sub(r"forecast \d+", "", grid.fs(*words, exits=exits).stdout)

    exits = 0
    if words == ["check"]:  # What it finds depends on the forecasts so far.
        exits = int(any(f.severity == "serious" for f in grid.store.check().findings))
    piped = printed()
    monkeypatch.setenv("COLUMNS", "80")
    fitted = printed()
    assert max(map(len, fitted.splitlines())) <= 80
    assert set(fitted.replace("─", "").split()) == set(piped.replace("─", "").split())


def test_a_table_that_goes_on_below_repeats_its_key(grid, monkeypatch):
    monkeypatch.setenv("COLUMNS", "24")
    printed = grid.fs(
        "sql", "select 'a' as id, 1234567890123456 as x, 6543210987654321 as y"
    ).stdout
    rows = [line.split() for line in printed.replace("─", "").splitlines() if line]
    assert rows == [["id", "x"], ["a", "1234567890123456"], ["id", "y"], ["a", "6543210987654321"]]


def test_many_series_are_summarised_by_model(many):
    words = ["train", "--model", "ar", "--no-save"]
    lines, scores = (
        many.fs(*words).stdout.splitlines(),
        json.loads(many.fs(*words, "--json").stdout),
    )
    own = [score for score in scores["scores"] if score["model"] == "ar"]
    assert len(own) == 12 and len(lines) < 25
    [summary] = [line.replace(",", "").split() for line in lines if line.startswith("ar ")]
    assert float(summary[2]) == pytest.approx(sum(s["mae"] for s in own) / 12, rel=0.005)
    worst = [score["series"] for score in sorted(own, key=lambda score: -score["mape"])]
    assert [line.split()[0] for line in lines if line.startswith("feeder")] == worst[:5]


def in_terminal(project, *words, **variables):
    import pty
    import termios

    screen, tty = pty.openpty()
    termios.tcsetwinsize(tty, (24, 80))
    environment = os.environ | {"TERM": "xterm-256color", "NO_COLOR": ""} | variables
    command, seen = [*FS, "-C", project.folder, *words], b""
    with subprocess.Popen(command, stdin=tty, stdout=tty, stderr=tty, env=environment):
        os.close(tty)
        with suppress(OSError):  # How Linux says that the other end is closed.
            while chunk := os.read(screen, 4096):
                seen += chunk
    os.close(screen)
    return seen.decode()


def test_a_terminal_gets_wrapped_errors_and_colour_only_if_wanted(grid):
    lines = in_terminal(grid, "describe", "zzz").splitlines()
    assert len(lines) > 2 and max(map(len, lines)) <= 80
    assert grid.fs("describe", "zzz", exits=2).stderr.count("\n") == 1
    colour = re.compile(r"\x1b\[[\d;]*[349]\d[\d;]*m")
    assert colour.search(in_terminal(grid, "check"))
    assert not colour.search(in_terminal(grid, "check", NO_COLOR="1"))


@pytest.mark.parametrize(
    "words",
    [["list"], ["sql", "select 1", "--csv"], ["sql", "from readings", "--csv"], ["list", "--json"]],
    ids=" ".join,
)
def test_a_closed_pipe_ends_the_command_quietly(grid, words):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*FS, "-C", grid.folder, *words], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_reading_commands_import_nothing_heavy(grid):
    program = (
        "import sys; from featurestore.cli.main import main\n"
        "for words in (['--help'], ['build'], ['sql', 'select 1'], ['get', 'north'], ['list']):\n"
        "    main(['-C', sys.argv[1], *words], standalone_mode=False)\n"
        "print(sorted({'polars', 'numpy', 'pandas', 'pyarrow'} & set(sys.modules)))"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, grid.folder], text=True)
    assert printed.splitlines()[-1] == "[]"


# Each asks the shell's own completion for the line in $LINE. zsh's needs a line editor, so there
# its two output commands are stood in for.
_TAB = {
    "bash": 'read -ra COMP_WORDS <<< "$LINE"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); '
    '_fs_completion fs; printf "%s\\n" "${COMPREPLY[@]}"',
    "zsh": "compadd() { print -l $completions }; _describe() { print -l ${(P)${@[3]}%%:*} }; "
    "words=(${=LINE}); CURRENT=$#words; _fs_completion",
    "fish": 'complete -C "$LINE" | cut -f1',
}


@pytest.mark.parametrize("shell", _TAB)
def test_the_documented_line_makes_a_shell_complete(grid, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    page = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    setup = re.search(rf"`([^`]*{shell}_source[^`]*)`", page)[1].replace("\\|", "|")
    script = f"{'compdef() { }; ' * (shell == 'zsh')}{setup}; {_TAB[shell]}"
    for line, offered in {"fs fore": "forecast", "fs get no": "north"}.items():
        environment = ON_PATH | {"LINE": line, "HOME": str(grid.folder)}
        done = subprocess.run(
            [shell, "-c", script], cwd=grid.folder, env=environment, capture_output=True, text=True
        )
        assert (done.stdout.split(), done.stderr) == ([offered], "")


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        (["train", "--no"], ["--no-save"]),
        (["train", "d"], ["day_ahead"]),
        (
            ["train", "--model", "l"],
            ["last_week", "latest", "lightgbm", "linear", "lstm", "logistic"],
        ),
        (["forecast", "--model", "a"], ["ar"]),
        (["runs", "promote", ""], ["1"]),
        (["report", "--series", "n"], ["north"]),
        (["build", "--restate", "w"], ["weather.w"]),
        (["describe", "load_std"], ["load_std_24h", "load_std_168h"]),
    ],
)
def test_names_come_from_the_project_and_none_without_one(grid, tmp_path, line, offered):
    from click.shell_completion import ShellComplete

    def tab(folder):
        shell = ShellComplete(main, {}, "fs", "_FS_COMPLETE")
        return [c.value for c in shell.get_completions(["-C", str(folder), *line[:-1]], line[-1])]

    assert tab(grid.folder) == offered
    assert tab(tmp_path) == (offered if line[0] == "train" and line[1] != "d" else [])
    assert list(tmp_path.iterdir()) == []


def files_of(project):
    found = (project.folder / "warehouse").rglob("*")
    kept = (path for path in found if not path.name.endswith(".duckdb.lock"))
    return {path: path.is_file() and path.stat().st_mtime_ns for path in kept}


def interrupt(project, words, is_under_way):
    """Presses Ctrl-C as a terminal does: for the command and all that is in its group."""
    before, command = files_of(project), [*FS, "-C", project.folder, *words]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    try:
        while not is_under_way(psutil.Process(process.pid)):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.005)
        os.killpg(process.pid, signal.SIGINT)
        said = process.communicate(timeout=15)[1]  # Ends only once its children have, too.
    finally:
        process.kill()
    assert process.returncode == -signal.SIGINT, said  # Which a shell reports as 130.
    assert said == "Interrupted. Nothing was left half-written.\n"
    assert files_of(project) == before


def has(project, pattern):
    return lambda _: any(project.folder.glob(pattern))


def test_ctrl_c_in_a_build(many):
    interrupt(many, ["build", "--full"], has(many, "warehouse/*.draft/*"))
    assert "Build 2 recomputed 12 series" in many.fs("build", "--full").stdout


def test_ctrl_c_in_a_feature_that_never_ends(tmp_path):
    project = fleet(tmp_path, ["north"])
    stuck = f"LOOKBACK = '1h'\ndef feature(readings):\n    open({str(tmp_path / 'begun')!r}, 'w')\n"
    project.feature("stuck.py", stuck + "    while True: pass\n")
    interrupt(project, ["build"], has(project, "begun"))


def has_workers(seconds):
    def is_under_way(process):
        with suppress(psutil.Error):
            workers = [
                c
                for c in process.children(recursive=True)
                if "resource_tracker import" not in " ".join(c.cmdline())
            ]
            return any(worker.cpu_times().user >= seconds for worker in workers)

    return is_under_way


@pytest.fixture(scope="module")
def years(tmp_path_factory):
    """Enough rows that training takes worker processes."""
    return fleet(tmp_path_factory.mktemp("years"), "abcdefgh", hours("2019-01-01", 40_000))


@pytest.mark.parametrize(
    ("seconds", "where"),
    [(0.02, []), (1.5, []), (2, ["--cluster", "local"])],
    ids=["as workers start", "as they fit", "on a local cluster"],
)
def test_ctrl_c_in_training(years, seconds, where):
    interrupt(years, ["train", "--threads", "2", *where], has_workers(seconds))
    assert years.rows("select count(*) from runs") == [(0,)]


def reads_the_store(process):
    with suppress(psutil.Error, OSError):
        return any(file.path.endswith("store.duckdb") for file in process.open_files())


def test_ctrl_c_in_a_forecast(many):
    words = ["forecast", "--at", LAST_ISSUE]
    with sole_writer(many.store.results):  # So that it cannot finish first.
        interrupt(many, words, reads_the_store)
    assert json.loads(many.fs(*words, "--json", exits=3).stdout)["forecast_id"] == 1


def test_ctrl_c_in_a_long_query(grid):
    words = ["sql", "select sum(hash(range)) from range(1000000000000)"]
    interrupt(grid, words, lambda process: process.cpu_times().user > 1)
