"""Net revenue, as data/README.md defines it."""

from __future__ import annotations  # this runs on the user's python3, which may be old

import csv
import sys
from decimal import Decimal
from pathlib import Path


def net_revenue(region: str, channel: str | None, months: list[str] | None) -> Decimal:
    def rows(name: str) -> list[dict[str, str]]:
        return list(csv.DictReader(Path(sys.argv[1], f"{name}.csv").read_text().splitlines()))

    customers = {row["customer_id"] for row in rows("customers") if row["region"].strip().lower() == region}
    values = {
        row["order_id"]: int(row["quantity"]) * Decimal(row["unit_price"])
        for row in rows("orders")
        if row["status"].strip().lower() == "completed"
        and row["customer_id"] in customers
        and channel in (None, row["channel"])
        and (months is None or row["ordered_on"][:7] in months)
    }
    refunds = sum(Decimal(row["amount"]) for row in rows("refunds") if row["order_id"] in values)
    return sum(values.values(), Decimal(0)) - refunds
