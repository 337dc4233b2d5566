"""Parsing of maps and TOML world files."""

from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent import Run, Settings, solve
from envs import InputError, list_builtin_worlds, make_world
from envs.formats.maps import parse_map
from tests.helpers import make_run, parse_world

POND = ("SFF", "F#H", "HFG")


def load_world(text, name="pond.txt"):
    Path(name).write_bytes(text.encode())
    return make_world(name)


@pytest.mark.parametrize(
    "text",
    [
        "SFF\nF#H\nHFG",
        "s..\n.#h\nh.g\n",
        "\ufeffSFF\r\nF#H\r\n\r\nHFG\r\n",
        "\n    S F F\n    F # H\n\tH F G\n\n",
        "S,F,F\nF,#,H\nH,F,G",
        "My little pond\nSFF\nF#H\nHFG",
        '["SFF", "F#H", "HFG"]',
        "desc = [\n    'SFF',  # the top row\n    'F#H',\n    'HFG',\n]",
        'desc=("SFF", "F#H", "HFG")',
        '"SFF", "F#H", "HFG"',
        "SFF/F#H/HFG",
        "# HW1\n3x3\nSFF\nF#H\nHFG",
        "desc = '''\nSFF\nF#H\nHFG\n'''",
        '"SFF",\n"F#H",\n"HFG"',
        '[["S", "F", "F"], ["F", "#", "H"], ["H", "F", "G"]]',
    ],
)
def test_map_formats_parse_identically(text):
    assert load_world(text).grid.tiles == POND


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SFF\n\nFXF\nFFG", 'pond.txt, line 3: "X" is not a tile'),
        ("SXF\nFFF\nFFG", 'line 1: "X" is not a tile'),
        ("SFF\nFF\nFFG", "line 2: this row has 2 tiles, but others have 3"),
        ("desc = [\n'SF',\n'FQ']", 'line 3: "Q"'),
        ("XXOO\nSFFG", 'line 1: "X" is not a tile'),
        ("S,,H\nF,F,G", "line 1: a cell is empty"),
        ('a = ["SG"]\nb = ["GS"]', "line 2: a second map"),
        ('gym.make(desc=["SG"], is_slippery=False)', "Keep only the list"),
        ("S  H\n#  G", "line 1: a space here could be ice"),
        ("SH \n HG", "line 1: a space here could be ice"),
        ("S#\n  \n#G", "line 2: a space here could be ice"),
        ("S. H\n. .G", "line 1: a space here could be ice"),
        ('["S  H", "H  G"]', "line 1: a space here could be ice"),
        ("slip: 0\nSFG", "line 1: put .slip: 0. below the map"),
        ("SFG\nslip: 2", "not a probability"),
        ("SFG\nrewards: 1, 2", "three finite numbers"),
        ("FFF\nFFG", "no start"),
        (" \n", "empty"),
        ("S" + "F" * 200, "limit is 200x200"),
    ],
)
def test_invalid_map_error_names_line_and_cause(text, message):
    with pytest.raises(InputError, match=message):
        load_world(text)


def test_spaces_parsed_as_separators_produce_warning():
    assert "read as gaps" in load_world("S H\nH G").warning
    assert not load_world("S F\nH G").warning


def test_settings_below_map_are_applied():
    world = load_world("SFG\n\nSlip = 0\nrewards: 8, -1, -1\ngamma: 0.5\n")
    assert solve(world).start_value == -1 + 0.5 * 8


def test_wall_blocks_move():
    run = Run(load_world("S#G\n..."), Settings(slip=0, gamma=0.5))
    assert run.step(2).next_state == 0
    assert solve(run.world, run.settings).start_value == 0.5**3


def test_corridor_slip_keeps_state():
    run = make_run("corridor", slip=1)
    assert {run.step(1).next_state for _ in range(20)} == {0}


VALID_TOML = """
start = "a"
endings = { done = "goal" }
[states.a]
go = [{ p = 0.25, to = "done", reward = 8 }, { p = "3/4", to = "b" }]
[states.b]
stop = { to = "done", reward = 4 }
"""


def test_toml_world_matches_analytic_values():
    solution = solve(load_world(VALID_TOML, "mine.toml"), Settings(gamma=0.5))
    assert solution.v.tolist() == [0.25 * 8 + 0.75 * 0.5 * 4, 4, 0]
    assert solution.q[0].tolist() == [3.5, float("-inf")]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.25", "0.2", r"mine.toml, \[states.a\] go: the probabilities sum to 0.95"),
        ('to = "b"', 'to = "c"', r'\[states.a\] go: "c" is not a state'),
        ('start = "a"', "", "there is no start"),
        ('start = "a"', 'start = "z"', 'start: "z" is not in'),
        ("reward = 4", "rewrad = 4", 'Did you mean "reward"'),
        ("reward = 4", "reward = nan", "reward must be between"),
        ("0.25", "-0.25", "not a probability"),
        ("[states.b]", "[states.b", "not valid TOML.*line 6"),
        (VALID_TOML, 'gym = "os:system"', "may run code"),
    ],
)
def test_invalid_toml_error_names_location_and_cause(old, new, message):
    with pytest.raises(InputError, match=message):
        load_world(VALID_TOML.replace(old, new), "mine.toml")


@given(st.lists(st.text("SFHG#.", min_size=3, max_size=3), min_size=1, max_size=5), st.data())
def test_random_map_round_trips_through_formats(rows, data):
    rows = ["S" + row for row in rows]
    format_row = data.draw(st.sampled_from([str, str.lower, " ".join]))
    join = data.draw(st.sampled_from(["\n".join, "\r\n\r\n".join, repr, "desc = {}".format]))
    expected = tuple(row.replace(".", "F") for row in rows)
    assert parse_map(join([format_row(row) for row in rows])) == expected


@given(st.text("SFHG#.x \n\r\t,[]()'\"=é", max_size=40))
def test_arbitrary_text_parses_or_raises_input_error(text):
    with suppress(InputError):
        tiles = parse_map(text)
        assert len(set(map(len, tiles))) == 1
        assert {"S"} <= set("".join(tiles)) <= set("SFHG#")


@given(st.sampled_from([entry.text for entry in list_builtin_worlds()]), st.data())
def test_corrupt_toml_trains_or_raises_input_error(text, data):
    words = text.split(" ")
    index = data.draw(st.integers(0, len(words) - 1))
    replacements = [
        "",
        "-1",
        "0",
        "1e99",
        "[]",
        "{}",
        '"x"',
        "true",
        "[1]",
        "99999999999999999999",
        '""',
    ]
    words[index] = data.draw(st.sampled_from(replacements)) + data.draw(
        st.sampled_from(["", "\n", ","])
    )
    with suppress(InputError):
        run = Run(parse_world(" ".join(words)))
        run.train(steps=5)
        assert run.steps == 5
