# Gold: each day's revenue by city, which must add up to the orders.
tier: gold
partition_by: [day]
columns: {day: date, city: string, orders: bigint, total: "decimal(18,2)"}
key: [city]
key_scope: partition
allow_empty: true
upstream: [orders]
reconcile:
  revenue: {with: orders, this: "sum(total)", that: "sum(amount)", by: [city]}
  order_count: {with: orders, this: "sum(orders)", that: "count(*)"}
