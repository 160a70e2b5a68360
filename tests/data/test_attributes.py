import polars as pl
import pytest

import palate
from palate.data.attribute_files import read_attributes

CLEAN = "item,title,price,stock,available,zip\n007,Café,4.5,3,true,01234\nNA,Mug,,0,false,99\n"
ROWS = {
    "007": {"title": "Café", "price": 4.5, "stock": 3, "available": True, "zip": "01234"},
    "NA": {"title": "Mug", "price": None, "stock": 0, "available": False, "zip": "99"},
}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (CLEAN.replace(",", ";").replace(".", ","), "cp1252"),
        (CLEAN.replace("4.5", "$4.5"), "utf-8"),
        ("\n" + CLEAN.replace(",", " , ") + "\n\n", "utf-8"),
        (CLEAN.replace("item", "SKU").replace("stock", "Stock").replace("true", "Yes").replace("false", "0"), "utf-8"),
    ],
)
def test_a_file_as_people_save_it(text, encoding, tmp_path):
    (tmp_path / "items.csv").write_bytes(text.encode(encoding))
    assert read_attributes(tmp_path / "items.csv", "item") == ROWS


@pytest.mark.parametrize(("ending", "write"), [("parquet", "parquet"), ("jsonl", "ndjson"), ("xlsx", "excel")])
def test_other_formats(ending, write, tmp_path):
    table = pl.DataFrame([{"item": id} | row for id, row in ROWS.items()])
    getattr(table, f"write_{write}")(tmp_path / f"items.{ending}")
    assert read_attributes(tmp_path / f"items.{ending}", "item") == read_attributes(table, "item") == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,stock\na,many\n", "line 2: stock"),
        ("item,available\na,maybe\n", "line 2: available"),
        ("item,price\na,1\n,2\n", "line 3: the item is empty"),
        ("name,price\na,1\n", "--items-key"),
        ("item,price,price\na,1,2\n", "two columns"),
    ],
)
def test_a_fault_is_named(text, message, tmp_path):
    (tmp_path / "items.csv").write_text(text)
    with pytest.raises(palate.DataError, match=message):
        read_attributes(tmp_path / "items.csv", "item")


@pytest.mark.parametrize(
    ("last", "price", "note"),
    [("c,$3", "$3", "because of '\\$3'"), ("c,#DIV/0!", "#DIV/0!", "read as text"), ("Total,3", 3, "If it is a sum")],
)
def test_what_may_not_be_meant_is_kept_with_a_warning(last, price, note, tmp_path):
    (tmp_path / "items.csv").write_text(f"item,price\na,1\nb,2\n{last}\n")
    with pytest.warns(palate.PalateWarning, match=note):
        assert read_attributes(tmp_path / "items.csv", "item")[last.split(",")[0]] == {"price": price}


def test_a_spreadsheet_s_exponent_is_a_number_and_a_code_is_not():
    table = pl.DataFrame({"item": ["a"], "price": ["4.5E+01"], "model": ["4E1"]})
    assert read_attributes(table, "item") == {"a": {"price": 45, "model": "4E1"}}


def test_a_number_with_many_decimals_is_not_a_code(tmp_path):
    (path := tmp_path / "items.csv").write_text("item,weight,barcode\nmug,0.30000000000000004,1234567890123456\n")
    assert read_attributes(path, "item") == {"mug": {"weight": 0.1 + 0.2, "barcode": "1234567890123456"}}


def test_invoices_describe_their_products_and_not_their_customers(tmp_path):
    rows = ["1,mug,A mug,6,2010-12-01,2.5,ada", "2,mug,A mug,1,2010-12-02,3,bob", "C3,mug,,-1,2010-12-03,,"]
    (path := tmp_path / "invoices.csv").write_text(
        "\n".join(["InvoiceNo,sku,Name,Quantity,InvoiceDate,Price,CustomerID", *rows])
    )
    with pytest.warns(
        palate.PalateWarning, match="left out 'InvoiceNo', 'Quantity', 'InvoiceDate', 'CustomerID'|last one"
    ):
        assert read_attributes(path, "item") == {"mug": {"Name": "A mug", "Price": 3}}
