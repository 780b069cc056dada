"""Bytes to records, and records to rows."""

import csv
import gzip
import io
import json
import random
import tracemalloc

import pytest

from headrace.formats import reader
from headrace.formats.json import JsonDecoder, KeyDecoder
from headrace.formats.options import MAX_RECORD_BYTES, ReadOptions, Unreadable

AWKWARD = ['"', '""', ",", ";", "\t", "\n", "\r", "\r\n", " ", "\\", "é", "🦊", "\ufeff", "a", "0"]
WIDE = ["16-le", "16-be", "32-le", "32-be"]


def parts(data, kind="csv", **options):
    stream = io.BytesIO(data if isinstance(data, bytes) else data.encode())
    return reader.read(stream, kind, ReadOptions.model_validate(options))


def as_dicts(rows):
    found = [{} for _ in range(len(rows))]
    for name, column in rows.present().items():
        cells = zip(column.as_text().to_pylist(), column.absent_mask().to_pylist(), strict=True)
        for fields, (value, absent) in zip(found, cells, strict=True):
            if not absent:
                fields[name] = value
    return found


def read(data, kind="csv", **options):
    """The rows, and the reason for each bad line."""
    found, bad = [], {}
    for part in parts(data, kind, **options):
        rows, faults = part.decoder.decode(part.records)
        assert len(rows) + len(faults) == len(part.records)
        found += as_dicts(rows)
        bad |= {part.lines[index]: fault.reason for index, fault in faults.items()}
    return found, bad


def rows(data, kind="csv", **options):
    found, bad = read(data, kind, **options)
    assert bad == {}
    return found


def outcome(data, kind, **options):
    found = []
    try:
        for part in parts(data, kind, **options):
            found += zip(part.lines, part.records, strict=True)
    except Unreadable as error:
        found.append(str(error))
    return found


def noise(chance, pieces=AWKWARD, most=6):
    return "".join(chance.choices(pieces, k=chance.randrange(most)))


@pytest.mark.outside
def test_csv_spectrum_reads_as_its_json(samples):
    files = sorted((samples / "csv-spectrum/csvs").glob("*.csv"))
    assert files
    for file in files:
        expected = json.loads((samples / f"csv-spectrum/json/{file.stem}.json").read_bytes())
        assert rows(file.read_bytes()) == expected, file.name


@pytest.mark.parametrize(
    "data",
    [
        "id,name\n1,Jo\n2,Bo\n",
        "id,name\r1,Jo\r2,Bo",
        "id;name\n1;Jo\n2;Bo\n",
        "id|name\n1|Jo\n2|Bo\n",
        "id\tname\n1\tJo\n2\tBo\n",
        "sep=;\r\nid;name\r\n1;Jo\r\n2;Bo\r\n",
        "id,name,\n1,Jo,\n2,Bo,\n",
        "id,name\n1,Jo,,\n2,Bo\n",
        "\n\nid ,name \n1,Jo\n\n  \n,\n2,Bo\n\x1a",
        'id, name\n1, "Jo"\n2, Bo\n',
        "Sales\n\nid,name\n1,Jo\n2,Bo\n",
        "Sales\nid,name\n1,Jo\n2,Bo\n",
        "Sales;\nMarch 2026;\nid;name\n1;Jo\n2;Bo\n",
        *("\ufeffid,name\n1,Jo\n2,Bo\n".encode(f"utf-{each}") for each in WIDE),
        "Sales,\n,\nid,name\n1,Jo\n2,Bo\n",
        "Sales, by name\n\nid;name\n1;Jo\n2;Bo\n",
    ],
)
def test_ways_of_saving_a_table_give_the_same_rows(data):
    assert rows(data) == [{"id": "1", "name": "Jo"}, {"id": "2", "name": "Bo"}]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("name\nBerg, Jo\nLind, Bo\n", "line 1: .*set skipRows to 0"),
        ("Sales\nid,name\na,Jo\n", "or to 1 if the header is on line 2"),
        ("Exported,today,\nid,name,city\na,Jo,Oslo\n", "set skipRows"),
        ("a,b;c\n1,2;3\n", "set separator"),
        ("id,name,id\n1,2,3\n", "columns 1 and 3 of the header have the same name"),
        ('id,"name\n1,Jo\n2,Bo\n', "line 1: a quote is never closed"),
        ("a" * 300_000 + "\n1\n", "no header ends within 256 KiB"),
        (",".join(map(str, range(5000))) + "\n", "more than 4,096 columns"),
        ("é,b\n1,2\n".encode("cp1252"), "set the encoding"),
        ("a,b\n1,2\n".encode("utf-16-be"), "set encoding: utf-16-be"),
        (b"PK\x03\x04\x14\x00", "zip archive or xlsx workbook is damaged"),
        (b"PAR1\x15\x04", "Parquet"),
    ],
    ids=lambda value: ascii(value[:16]),
)
def test_a_doubtful_start_is_refused_with_its_remedy(data, message):
    with pytest.raises(Unreadable, match=message):
        rows(data)


def test_options_settle_what_is_in_doubt():
    assert rows("tags\na|b\nc|d\n", skipRows=0) == [{"tags": "a|b"}, {"tags": "c|d"}]
    assert rows('"Sales\nid\n1\n', skipRows=1) == [{"id": "1"}]
    assert rows("noise\n" * 500_000 + "id\n1\n", skipRows=500_000) == [{"id": "1"}]
    assert rows("a, b\n1, 2\n", separator=",") == [{"a": "1", "b": " 2"}]
    assert rows("1;2\n", header=["a", "b"]) == [{"a": "1", "b": "2"}]
    assert rows("a;b\n1,5;2,5\n") == [{"a": "1,5", "b": "2,5"}]
    assert rows("é\nü\n".encode("cp1252"), encoding="cp1252") == [{"é": "ü"}]


def test_a_padded_separator_leaves_quoted_text_alone():
    data = 'a, b, c\n1, "x, y", "p, \n q"\n2,  z, \n'
    assert rows(data) == [
        {"a": "1", "b": "x, y", "c": "p, \n q"},
        {"a": "2", "b": " z", "c": None},
    ]


def test_a_column_without_a_name_gets_one_of_its_own():
    assert rows(",column1\n0,x\n") == [{"column1_": "0", "column1": "x"}]


def test_a_bare_quote_does_not_hide_a_field_that_spans_lines():
    assert rows('size,note\n5" nail,"two\nx,y"\n') == [{"size": '5" nail', "note": "two\nx,y"}]


def test_a_bad_row_spoils_only_itself():
    found, bad = read(b'a,b\n1,2\n3\n4,5,6\n"x"y,7\n\xff,8\n9,10\n', encoding="utf-8")
    assert found == [{"a": "1", "b": "2"}, {"a": "9", "b": "10"}]
    assert {line: reason[:15] for line, reason in bad.items()} == {
        3: "the row has 1 f",
        4: "the row has 3 f",
        5: "text follows a ",
        6: "not UTF-8 text;",
    }


def test_the_widest_header_takes_quoted_rows():
    names = [f"c{n}" for n in range(4096)]
    data = ",".join(names) + "\n" + ",".join(f'"{name}"' for name in names) + "\n1,2\n"
    found, bad = read(data)
    assert (found, list(bad)) == ([dict(zip(names, names, strict=True))], [3])


@pytest.mark.parametrize("seed", range(6))
def test_what_the_csv_module_writes_reads_back(seed):
    chance = random.Random(seed)
    separator, names = chance.choice(",;\t|"), ["n", "a", "b", "c"][: chance.randint(2, 4)]
    table = [[str(n), *(noise(chance) for _ in names[1:])] for n in range(300)]
    text = io.StringIO()
    quoting = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([names, *table])
    assert [[value or "" for value in row.values()] for row in rows(text.getvalue())] == table


def test_any_text_that_the_csv_module_accepts_gives_the_same_fields():
    chance, compared = random.Random(1), 0
    for _ in range(20_000):
        text = noise(chance, ['"', '"', ",", ",", "\n", "\r\n", "a", "b", "é"], 16)
        try:
            expected = list(csv.reader(io.StringIO(text, newline=""), strict=True))
        except csv.Error:
            continue
        if all(len(row) == 2 and any(row) for row in expected):
            found = rows(text, header=["x", "y"], separator=",")
            assert [[value or "" for value in row.values()] for row in found] == expected, text
            compared += len(found)
    assert compared > 300


def random_json(chance):
    values = [1.5e-7, -12.25, 10**30, True, None, [1, {"a": "]"}], noise(chance)]
    records = [{noise(chance): chance.choice(values)} for _ in range(8)] + [-1.25e10]
    chance.shuffle(records)
    indent = chance.choice([None, 1])
    if chance.random() < 0.5:
        return json.dumps(records, indent=indent)
    return "\n".join(json.dumps(record, indent=indent) for record in records)


@pytest.mark.parametrize("kind", ["csv", "json", "jsonl", "text"])
def test_records_do_not_depend_on_the_size_of_chunks(kind, monkeypatch):
    chance = random.Random(kind)
    monkeypatch.setattr(reader, "SAMPLE_BYTES", 8)
    for _ in range(150):
        text = random_json(chance) if "json" in kind else noise(chance, most=60)
        if chance.random() < 0.3:
            cut = chance.randrange(len(text) + 1)
            text = text[:cut] + text[cut + 1 :]
        encoding = chance.choice(["utf-8", "utf-8-sig", "utf-16"])
        options = {"header": ["a", "b"], "skipRows": chance.randrange(3)}
        options |= {"encoding": encoding.removesuffix("-sig")}
        outcomes = []
        for size in (1, 2, 3, 7, 50, 1 << 20):
            monkeypatch.setattr(reader, "CHUNK_BYTES", size)
            outcomes.append(outcome(text.encode(encoding), kind, **options))
        assert all(each == outcomes[-1] for each in outcomes), text


@pytest.mark.parametrize(
    "data",
    ['[{"n":1},{"n":2}]', '{"n":1}\n\n{"n":2}', '{\n"n":1\n}\n{\n"n":2\n}', '{"n":1}{"n":2}'],
)
def test_json_may_be_an_array_or_values_in_a_row(data):
    assert rows(data, "json") == rows(data, None) == [{"n": "1"}, {"n": "2"}]


def test_an_indented_array_is_not_taken_for_lines():
    assert rows('[\n {"n":1},\n {"n":2}\n]', "jsonl") == [{"n": "1"}, {"n": "2"}]


def test_an_inner_object_on_its_own_line_is_not_a_record():
    assert rows('{"items":[\n{"n":1}\n]}\n', "json") == [{"items": '[\n{"n":1}\n]'}]


def test_json_numbers_keep_their_digits():
    data = '{"big":18446744073709551616,"exact":98765432109876543.210}'
    assert rows(data, "json") == [{"big": "18446744073709551616", "exact": "98765432109876543.210"}]


@pytest.mark.parametrize(
    "record",
    ['{"n":NaN}', "7", '{"n":"\\ud83e"}', '{"\\ud83e":1}', '{"n":"a\tb"}', '{"n":["\\ud83e"]}'],
)
def test_a_bad_json_record_spoils_only_itself(record):
    for data in (f'[{{"n":1}},\n{record},\n{{"n":2}}]', f'{{"n":1}}\n{record}\n{{"n":2}}'):
        found, bad = read(data, "json")
        assert (found, list(bad)) == ([{"n": "1"}, {"n": "2"}], [2])


def test_broken_json_names_its_line_after_the_records_before_it():
    assert outcome('[\n{"n":1},\n{"n":2,\n}]', "json")[0] == (2, b'{"n":1}')
    assert outcome('[\n{"n":1},\n{"n":\n}]', "json")[1] == "line 4: not JSON: expecting value"
    assert outcome('[{"n":1}\n', "json")[1] == "line 2: not JSON: the array is never closed"


def test_json_fields_are_ordered_by_the_first_record_that_has_them():
    records = [b'{"a":1}', b'{"c":1,"b":1}', *[b'{"b":1,"c":1,"a":1}'] * 40]
    assert list(JsonDecoder().decode(records)[0].present()) == ["a", "c", "b"]


def test_a_record_with_too_many_fields_spoils_only_itself():
    wide = json.dumps({f"k{n}": n for n in range(4097)})
    assert read(f'{wide}\n{{"n":1}}', "jsonl") == (
        [{"n": "1"}],
        {1: "the record has more than 4,096 fields"},
    )


def test_deep_nesting_is_refused():
    deep = '{"a":' + "[" * 200_000 + "]" * 200_000 + "}"
    assert read(f'{deep}\n{{"n":1}}', "jsonl") == (
        [{"n": "1"}],
        {1: "the JSON is nested too deeply"},
    )
    assert outcome(f"[{deep}]", "json") == ["line 1: the JSON is nested too deeply"]


@pytest.mark.parametrize(
    ("kind", "start", "filler"),
    [
        ("csv", b"a,b\n1,", b"x"),
        ("csv", b'a,b\n1,"', b"x" * 1023 + b"\n"),
        ("jsonl", b'{"a":1}\n', b"x"),
        ("json", b'[\n{"a":"', b"x"),
        ("text", b"a\n", b"x"),
    ],
    ids=["line", "quote", "jsonl", "json", "text"],
)
def test_an_endless_record_in_gzip_is_refused_at_the_record_limit(kind, start, filler):
    bomb = gzip.compress(start) + gzip.compress(filler * ((1 << 20) // len(filler))) * 60
    tracemalloc.start()
    try:
        assert "line 2: a record is longer than 16 MiB" in outcome(bomb, kind)[-1]
        assert tracemalloc.get_traced_memory()[1] < 8 * MAX_RECORD_BYTES
    finally:
        tracemalloc.stop()


def test_the_record_limit_is_exact():
    record = b"x" * MAX_RECORD_BYTES
    assert outcome(b"a\n" + record + b"\r\n", "csv") == [(2, record)]
    assert outcome(b"a\n" + record + b"x\n", "csv") == ["line 2: a record is longer than 16 MiB"]


def test_white_space_between_json_values_is_not_kept():
    padded = gzip.compress(b"[") + gzip.compress(b" " * (1 << 20)) * 40 + gzip.compress(b"{}]")
    assert outcome(padded, "json") == [(1, b"{}")]


def test_cut_off_gzip_is_refused():
    assert "gzip data is damaged or cut off" in outcome(gzip.compress(b"a\n1\n")[:-4], "csv")[-1]


def test_a_key_that_is_a_json_string_is_the_text_that_it_spells():
    texts = ["plain", "é", "😀", 'a"b\\c\n', ""]
    others = [r'"\ud83d"', r'"c:\x"', '"a"b"', "bare"]
    keys, faults = KeyDecoder().decode([key.encode() for key in [*map(json.dumps, texts), *others]])
    (column,) = keys.columns.values()
    assert (column.values.to_pylist(), faults) == (texts + others, {})
