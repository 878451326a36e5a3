"""Answers from the export."""

import json
from collections import Counter
from pathlib import Path
from typing import Any


def wrong_total() -> str:
    export = _export()
    prices = {product["sku"]: product["price_cents"] for product in export["products"]}

    def due(order: Any) -> Any:
        goods = sum(prices[item["sku"]] * item["quantity"] for item in order["items"])
        return goods - order["payment"].get("discount", {}).get("cents", 0) + order["shipping"]["fee_cents"]

    (wrong,) = (order["id"] for order in export["orders"] if due(order) != order["payment"]["total_cents"])
    return f"Answer: {wrong}"


def best_seller(country: str) -> str:
    export = _export()
    customers = {customer["id"] for customer in export["customers"] if customer["address"]["country"] == country}
    return _commonest([sku for customer, sku in _delivered_units(export) if customer in customers])


def best_customer(category: str) -> str:
    export = _export()
    skus = {product["sku"] for product in export["products"] if product["category"] == category}
    return _commonest([customer for customer, sku in _delivered_units(export) if sku in skus])


def _export() -> Any:
    return json.loads(Path("export.json").read_bytes())


def _delivered_units(export: Any) -> list[tuple[str, str]]:
    return [
        (order["customer_id"], item["sku"])
        for order in export["orders"]
        if order["status"] == "delivered"
        for item in order["items"]
        for _ in range(item["quantity"])
    ]


def _commonest(names: list[str]) -> str:
    return f"Answer: {Counter(names).most_common(1)[0][0]}"
