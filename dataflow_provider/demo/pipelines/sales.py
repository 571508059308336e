"""Sum the paid orders by city. It runs as it is, and as a Flex Template."""

from __future__ import annotations

import argparse
import csv
from collections.abc import Iterator

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.options.pipeline_options import PipelineOptions


def paid_amount(line: str, on_bad_amount: str) -> Iterator[tuple[str, int]]:
    order_id, city, amount, status = next(csv.reader([line]))
    if status != "PAID":
        Metrics.counter("sales", "dropped_unpaid").inc()
    elif amount.isdecimal():
        Metrics.counter("sales", "orders_summed").inc()
        yield city, int(amount)
    elif on_bad_amount == "drop":
        Metrics.counter("sales", "dropped_bad_amount").inc()
    else:
        raise ValueError(f"Order {order_id} has the amount {amount!r}, which is not a whole number")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--input", required=True, help="CSV files of order_id,city,amount,status")
    parser.add_argument("--output", required=True, help="the CSV file of city,total to write")
    parser.add_argument("--on_bad_amount", choices=["drop", "fail"], default="drop")
    arguments, beam_arguments = parser.parse_known_args()

    with beam.Pipeline(options=PipelineOptions(beam_arguments)) as pipeline:
        (
            pipeline
            | "ReadOrders" >> beam.io.ReadFromText(arguments.input, skip_header_lines=1)
            | "KeepPaid" >> beam.FlatMap(paid_amount, arguments.on_bad_amount)
            | "SumByCity" >> beam.CombinePerKey(sum)
            | "Format" >> beam.MapTuple(lambda city, total: f"{city},{total}")
            | "WriteReport" >> beam.io.WriteToText(arguments.output, shard_name_template="", header="city,total")
        )


if __name__ == "__main__":
    main()
