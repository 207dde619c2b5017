import msgspec
import pytest
import yaml

from approver.terminal.yaml_output import print_as_yaml

SCALARS = [
    *("", "text", "true", "no", "null", "~", "1", "0x1F", "1e3", "1.5", "2026-01-02", "<<", "="),
    *("a: b", "- a", "#", " a", "two\nlines", "\x1b[2J", "é", "long " * 40),
    *(0, 1, -7, 1.0, 2.5e-9, 1e22, True, False, None, [], {}),
]


@pytest.mark.parametrize("copies", [1, 400])  # What is large is decoded in parts.
def test_it_prints_what_the_library_would(capsys, copies):
    keyed = {each: each for each in SCALARS if isinstance(each, str)}
    value = {"rows": [{"list": SCALARS, "keyed": keyed}] * copies, "text": "x" * 200 * copies}
    encoded = msgspec.json.encode(value)

    print_as_yaml(encoded)

    wanted = yaml.dump(msgspec.json.decode(encoded), Dumper=yaml.CSafeDumper, sort_keys=False)
    assert capsys.readouterr().out == wanted
