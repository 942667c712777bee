warehouse: warehouse    # a table is published at <warehouse>/<table>, and the ledger is SQLite in <warehouse>/_wap
engine: embedded        # a Spark DataFrame, or --engine spark, selects Spark
