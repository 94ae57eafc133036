"""Account import from CSV and JSON Lines files."""

import codecs

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from service.admin.account_import import read_accounts
from service.errors import SetupError
from service.text_files import decode_text
from tests.support.service_client import run_command

VALID_CSV = 'outside_id,name,quota,max_top_k,end_users\n007,"Müller, Söhne",100/day,3,true\nb,,,,\n'


@pytest.fixture
def parse_accounts(tmp_path):
    def parse_content(content):
        (path := tmp_path / "accounts").write_bytes(content)
        return list(read_accounts(path).values())

    return parse_content


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + VALID_CSV.replace("\n", "\r\n").encode(),
        VALID_CSV.replace("\n", "\r").encode(),
        VALID_CSV.encode("cp1252"),
        f"Customers; all of them,,,,\n,,,,\n{VALID_CSV}".encode(),
        "".join(f"country,{line}\n" for line in VALID_CSV.splitlines()).encode(),
        VALID_CSV.replace(",", "\t").replace("\t S", ", S").encode("utf-16"),
        "sep=;\r\nOutside ID;Name;Quota;Max top k;End users;\r\n;;;;;\r\n"
        "007 ;Müller, Söhne;100/day;3.0;TRUE;\r\nb\r\n;;;;;\r\n".encode(),
        '{"outside_id": "007", "name": "Müller, Söhne", "quota": "100/day", "max_top_k": 3, '
        '"end_users": true}\r\n\r\n{"outside_id": "b"}'.encode("utf-8-sig"),
    ],
)
def test_encodings_and_dialects_parse_identically(parse_accounts, content):
    first, second = parse_accounts(content)
    assert (first.outside_id, first.name, first.quota) == ("007", "Müller, Söhne", "100/day")
    assert (first.max_top_k, first.end_users) == (3, True)
    assert second.model_dump(exclude_unset=True) == {"outside_id": "b"}


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"outside_id,qouta\na,1/day", "Row 1: 'qouta' is not a known column"),
        (b"outside_id,quota\na,1/day\n\nb,lots", "Row 4: quota: .*20/second"),
        (b"outside_id\na\na", "Row 3: outside_id: duplicate of row 2"),
        (b"outside_id,name\n1.23457E+15,a", "Row 2: .* rounded number"),
        (b"outside_id,name\na,Smith, Jones", "Row 2: a cell is in a column with no header"),
        (b'outside_id,name\na,"open\nb,c', "Row 2: invalid CSV"),
        (b'{"outside_id": "a"}\n{"outside_id": ', "Line 2: expected one complete JSON object"),
        (b"PK\x03\x04\0\0", "is not text"),
        (b"outside_id;max_top_k\na;1.000", "Row 2: max_top_k: the point in 1.000"),
        (b"outside_id,name,max_top_k\na,,3\nTotal,,3", "Row 3: .* row of totals"),
        (b"outside_id,modes\na,shadow", "Row 1: 'modes' is not a known column"),
        (b"Export\n\noutside_id,quota\na,lots", "Row 4: quota"),
        (b"outside_id\n", "lists no accounts"),
    ],
)
def test_invalid_input_error_names_the_row_and_cause(parse_accounts, content, expected_message):
    with pytest.raises(SetupError, match=expected_message):
        parse_accounts(content)


def test_import_command_is_atomic_and_idempotent(tmp_path):
    def run_import(text):
        (path := tmp_path / "accounts.csv").write_text(text)
        return run_command("service", "accounts", "import", path, data_dir=tmp_path)

    result = run_import(VALID_CSV + "c,,never,,\n")
    assert (result.returncode, "Row 4: quota" in result.stderr) == (1, True)
    assert "2 created, 0 changed, 0 unchanged" in run_import(VALID_CSV).stdout
    assert "0 created, 0 changed, 2 unchanged" in run_import(VALID_CSV).stdout


@given(st.text(st.characters(categories=["L", "S"], exclude_characters="\ufeff"), min_size=1))
@example("Acme™")
def test_valid_utf_8_decodes_unchanged(name):
    text = f"outside_id,name\nc-0,Customer 0\nc-x,{name}\n"
    assert decode_text(text.encode()) == text


def test_extra_columns_and_formatted_numbers_are_accepted(parse_accounts):
    header = "outside_id,name,model,role,quota,rate_limit,max_top_k,mode\n"
    line = 'Total,Total SE,vit,admin,"100,000/Month",Unlimited,"1,000",Off'
    [row] = parse_accounts(f"{header}{line}".encode())
    assert (row.quota, row.rate_limit, row.max_top_k) == ("100000/month", "unlimited", 1000)
    [row] = parse_accounts("outside_id,name,model,role\na,Acme™,resnet50,admin".encode())
    assert row.model_dump(exclude_unset=True) == {"outside_id": "a", "name": "Acme™"}
