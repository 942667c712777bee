# Silver: the shop's orders as they are now, from its database's change feed.
tier: silver
partition_by: [day]
mode: merge
key: [id]
key_scope: table
columns: {day: date, id: bigint, city: string, amount: "decimal(10,2)", seq: bigint, op: string}
changes:
  order_by: seq
  delete_when: "op = 'D'"
  except: [op]
rules:
  positive: "amount > 0"
  known_op: "op IN ('I', 'U', 'D')"
