"""The demo's flows. Each wait ends the process; the reply runs the function again, past its finished steps."""

import re
import sqlite3
from contextlib import closing
from typing import Any, Literal

from pydantic import BaseModel, Field

from bide import Job, Refused


class Split(BaseModel):
    column: str = Field("material", pattern="^[a-z_]+$", description="The new column's name")
    missing: Literal["null", "unknown"] = Field(description="What products with no material get")


def query(sql: str) -> list[Any]:
    with closing(sqlite3.connect("shop.db")) as database:
        return database.execute(sql).fetchall()


def run_sql(args: dict[str, Any]) -> int:
    with closing(sqlite3.connect("shop.db")) as database:
        database.executescript(f"BEGIN; {args['query']}; COMMIT")
        return database.total_changes


async def split_names(job: Job) -> dict[str, Any]:
    """A form, then SQL for approval, then a review."""
    plain = await job.step("survey", query, "SELECT name FROM products WHERE name NOT LIKE '%, %'")
    split = await job.ask(f"Names look like 'Kettle, steel', but {len(plain)} has no material. How to split?", Split)
    default = " DEFAULT 'unknown'" if split.missing == "unknown" else ""
    sql = (
        f'ALTER TABLE products ADD COLUMN "{split.column}" TEXT{default};\n'
        f"UPDATE products SET \"{split.column}\" = substr(name, instr(name, ', ') + 2),\n"
        "  name = substr(name, 1, instr(name, ', ') - 1) WHERE name LIKE '%, %'"
    )
    try:
        changed = await job.act("sql", {"query": sql}, run_sql, diff=sql)
    except Refused as refusal:
        return {"summary": f"Left the table as it was: {refusal}"}
    rows = await job.step("look", query, "SELECT * FROM products")
    return {"summary": f"Split {changed} names.", "products": [" | ".join(map(str, row)) for row in rows]}


async def convert_prices(job: Job) -> str:
    """Blocked until a person writes."""
    reason = "There is no exchange rate on file. Write how many euros a dollar buys, such as 0.92."
    while not (rate := re.search(r"\d*[.,]?\d+", await job.blocked(reason))):
        reason = "That message had no number in it. Write the rate, such as 0.92."
    euros = float(rate[0].replace(",", "."))
    sql = f"REPLACE INTO prices SELECT id, 'EUR', round(dollars * {euros}, 2) FROM products"
    return f"Priced {await job.step('convert', run_sql, {'query': sql})} products in euros at {euros}."


async def add_index(job: Job) -> str:
    """Finishes unattended, because policy.toml allows it."""
    await job.act("sql", {"query": "CREATE INDEX IF NOT EXISTS by_price ON products (dollars)"}, run_sql)
    return "Indexed the products by price."
