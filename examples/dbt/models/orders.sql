-- The model before the gate. It is saved as a file, which no other model reads.
{{ config(materialized='external', location='target/orders.parquet') }}

select cast(ordered_at as date) as day, id, city, cast(pence / 100 as decimal(10, 2)) as amount
from read_csv('landing/*.csv')
