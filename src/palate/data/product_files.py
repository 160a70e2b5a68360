"""The product files of shops and of Google Merchant Center, in a store's terms: `available` and `price`.

Their own columns stay beside those.
"""

import datetime
import re
from collections.abc import Callable

import polars as pl

from palate.data.dates import UNTIL
from palate.data.names import plain
from palate.data.values import parse_ids, without_missing
from palate.errors import brief

_PRODUCT = "handle", "urlhandle"  # Shopify's. Rows that share it are one product's, and only the first describes that
_OF_A_VARIANT = re.compile(r"variant|option\d*value|sku|barcode|price|compareatprice|cost|inventory|weight|continue")
_MONEY = r"^[A-Z]{3}\s*(?<after>[\d.,'\s]+)$|^(?<before>[\d.,'\s]+?)\s*(?:[A-Z]{3})?$"
_IN_STOCK = dict.fromkeys(("instock", "preorder", "backorder", "limitedavailability", "availablefororder"), True)
_IN_STOCK |= dict.fromkeys(("outofstock", "soldout", "discontinued"), False)


class Columns:
    """A table's names and values, by column. It finds a column by the plain form of its name."""

    def __init__(self, names: dict[str, str], values: dict[str, pl.Series]) -> None:
        self.names, self.values = names, values
        self._rows = len(next(iter(values.values())))

    def find(self, *names: str) -> str | None:
        return next((column for name in names for column, own in self.names.items() if plain(own) == name), None)

    def given(self, *names: str) -> pl.Series:
        """The first that the table has, as text. If it has none, empty cells."""
        column = self.find(*names)
        if column is None or self.values[column].dtype.is_nested():
            return pl.Series(dtype=pl.String).clear(self._rows)
        values = self.values[column]
        return parse_ids(values).fill_null(values.cast(pl.String))

    def is_any(self, name: str, *texts: str) -> pl.Series:
        return self.given(name).str.to_lowercase().is_in(texts).fill_null(False)

    def add(self, name: str, values: pl.Series) -> None:
        """Unless the table has its own."""
        if name not in self.names.values() and values.count():
            self.names[name], self.values[name] = name, values

    def change(self, name: str, change: Callable[[pl.Series], pl.Series]) -> None:
        if column := self.find(name):
            self.values[column] = change(self.given(name))


def _is_woocommerce(table: Columns) -> bool:
    return bool(table.find("visibilityincatalog", "instock") and table.find("regularprice"))


def fill_ids(table: Columns) -> None:
    """In WooCommerce a product needs no SKU."""
    if _is_woocommerce(table):
        table.change("sku", lambda skus: skus.fill_null(table.given("id")))


def _fill_variants(table: Columns, key: str, product: str) -> pl.Series:
    shared = [
        own for own, name in table.names.items() if own not in (key, product) and not _OF_A_VARIANT.match(plain(name))
    ]
    table.values |= pl.DataFrame(table.values).select(pl.col(shared).forward_fill().over(product)).to_dict()
    return table.values[key].is_null() & ~table.values[product].is_first_distinct()


def extra_rows(table: Columns, key: str) -> pl.Series:
    """Marks the rows that only add a picture in Shopify, or a translation in Magento. Variants get their product's."""
    if (product := table.find(*_PRODUCT)) and product != key:
        return _fill_variants(table, key, product)
    is_translation = table.given("storeviewcode").is_not_null()
    return is_translation & table.values[key].is_in(table.values[key].filter(~is_translation).implode()).fill_null(
        False
    )


def _sale_prices(table: Columns, starts: pl.Series, ends: pl.Series) -> pl.Series:
    """Those that hold today. A sale's first and last days count whole."""
    today = datetime.datetime.now(datetime.UTC).date().isoformat()
    first, last = (dates.str.strip_chars().str.head(10).fill_null(today) for dates in (starts, ends))
    return table.given("saleprice").set((first > today) | (last < today), None)


def _read_google(table: Columns, notes: list[str]) -> None:
    given = table.given("availability")
    spelled = given.str.to_lowercase().str.replace_all("^https?://schema.org/|[^a-z]", "")
    available = spelled.replace_strict(_IN_STOCK, default=None)
    if available.count() and len(unknown := given.filter(available.is_null()).drop_nulls()):
        notes.append(f"the availability {brief(unknown[0])} is not known, so it takes no item out of lists.")
    table.add("available", available)
    period = table.given("salepriceeffectivedate")
    sale = _sale_prices(table, period.str.extract("^([^/]+)/"), period.str.extract("([^/]+)$"))
    sale = sale.set(~sale.str.contains("[1-9]"), None)  # some shops write 0 for no sale
    if table.find("saleprice"):
        table.add("regular_price", table.given("price"))
    if sale.count():
        table.change("price", sale.fill_null)
    if price := table.find("price"):
        table.add("price", table.values[price])
    table.add(UNTIL, table.given("expirationdate"))


def _read_woocommerce(table: Columns) -> None:
    is_hidden = table.is_any("published", "0", "-1", "false") | table.is_any("visibilityincatalog", "hidden")
    hidden = pl.concat([("id:" + table.given("id")).filter(is_hidden), table.given("sku").filter(is_hidden)])
    is_hidden |= table.given("parent").is_in(hidden.drop_nulls().implode()).fill_null(False)
    table.add("available", ~(is_hidden | table.is_any("instock", "0", "false")))
    takes_backorders = table.is_any("backordersallowed", "1", "notify") | table.is_any("instock", "backorder")
    table.change("stock", lambda stock: stock.set(takes_backorders, None))
    sale = _sale_prices(table, table.given("datesalepricestarts"), table.given("datesalepriceends"))
    table.add("price", sale.fill_null(table.given("regularprice")))
    for name in "instock", "backordersallowed":
        table.change(name, lambda marks: marks.replace({"backorder": "1", "notify": "1"}))
    for name in "categories", "tags":
        table.change(name, lambda names: names.str.replace_all(r"([^\\]), ?", "$1|"))


def _read_magento(table: Columns) -> None:
    is_hidden = table.is_any("productonline", "0", "2") | table.is_any("visibility", "not visible individually")
    table.add("available", ~(is_hidden | table.is_any("isinstock", "0")))
    table.change("categories", lambda paths: paths.str.replace_all("/", " > ").str.replace_all(",", "|"))


def _read_shopify(table: Columns) -> None:
    is_hidden = table.is_any("status", "draft", "archived", "unlisted")
    is_hidden |= table.is_any("published", "false") | table.is_any("publishedononlinestore", "false")
    stock = table.given("inventoryquantity", "variantinventoryqty").cast(pl.Float64, strict=False)
    is_tracked = table.given("inventorytracker", "variantinventorytracker").is_not_null()
    policy = table.given("continuesellingwhenoutofstock", "variantinventorypolicy").str.to_lowercase()
    is_sold_out = (is_tracked & (stock <= 0) & ~policy.is_in(["continue", "true"]).fill_null(False)).fill_null(False)
    if table.find("status", "published", "publishedononlinestore") or is_sold_out.any():
        table.add("available", ~(is_hidden | is_sold_out))
    table.add("price", table.given("price", "variantprice"))


def _drop_currencies(table: Columns, notes: list[str]) -> None:
    """A column of prices loses its currency's code, if it has only one."""
    for column, name in table.names.items():
        if "price" not in plain(name) or table.values[column].dtype != pl.String:
            continue
        prices = without_missing(table.values[column])
        codes = prices.str.extract("[A-Z]{3}", 0).drop_nulls().unique(maintain_order=True)
        if codes.is_empty() or not prices.str.contains(_MONEY).any():
            continue
        if len(odd := prices.filter(~prices.str.contains(_MONEY))):
            notes.append(f"{brief(name)} is read as text, not as numbers, because of {brief(odd[0])}.")
        elif len(codes) > 1:
            notes.append(f"{brief(name)} is read as text, not as numbers, because it has {codes[0]} and {codes[1]}.")
        else:
            table.values[column] = prices.str.replace(_MONEY, "${after}${before}")


def read_offers(table: Columns, notes: list[str]) -> None:
    """Add what a shop's own columns say. What is left unread goes in `notes`."""
    if _is_woocommerce(table):
        _read_woocommerce(table)
    elif table.find("productonline"):
        _read_magento(table)
    elif table.find(*_PRODUCT):
        _read_shopify(table)
    elif table.find("availability"):
        _read_google(table, notes)
    _drop_currencies(table, notes)
