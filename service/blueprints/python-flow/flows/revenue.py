import csv
from decimal import Decimal
from pathlib import Path

from headrace import flow, task

Sale = dict[str, str]


@task(retries=2, retry_delay="5s")
def sales_by_country(path: str) -> list[list[Sale]]:
    groups: dict[str, list[Sale]] = {}
    with open(path, newline="", encoding="utf-8") as file:
        for sale in csv.DictReader(file):
            groups.setdefault(sale["country"], []).append(sale)
    return list(groups.values())


@task
def summarise(sales: list[Sale]) -> tuple[str, Decimal]:
    return sales[0]["country"], sum((Decimal(sale["total"]) for sale in sales), Decimal())


@task
def report(totals: list[tuple[str, Decimal]]) -> None:
    Path("out").mkdir(exist_ok=True)
    with open("out/revenue.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("country", "revenue"), *sorted(totals)])
    print(f"{len(totals)} countries")  # what a task prints is its log


# This function only lays out the graph. Its parameters are the flow's inputs.
@flow(schedule="0 6 * * *", timezone="Europe/Berlin")
def revenue(path: str = "samples/sales.csv") -> None:
    """Adds up the sales of each country."""
    # map() runs a task for each item, several at a time.
    report(summarise.map(sales_by_country(path)))
