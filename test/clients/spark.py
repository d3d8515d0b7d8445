"""Runs each line of its input in Spark SQL against a metastore, and prints the rows as one line of JSON."""

import json
import sys

from pyspark.sql import SparkSession


def main(metastore: str) -> None:
    settings = {
        "spark.hadoop.hive.metastore.uris": metastore,
        "spark.hadoop.hive.exec.dynamic.partition.mode": "nonstrict",
        "spark.hadoop.dfs.replication": "1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.session.timeZone": "UTC",
    }
    spark = SparkSession.builder.master("local[1]").config(map=settings).enableHiveSupport().getOrCreate()
    for line in sys.stdin:
        rows = [["NULL" if value is None else str(value) for value in row] for row in spark.sql(line).collect()]
        print(json.dumps(rows), flush=True)


main(*sys.argv[1:])
