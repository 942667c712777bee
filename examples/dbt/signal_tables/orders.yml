partition_by: [day]
columns: {day: date, id: bigint, city: string, amount: "decimal(10,2)"}
key: [id]
rules:
  positive: "amount > 0"
