# With no partition_by, the whole table is one partition.
columns: {carrier: string, name: string}
key: [carrier]
rules:
  two_character_code: "length(carrier) = 2"
