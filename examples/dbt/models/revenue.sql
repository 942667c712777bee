-- A model after the gate. Its source has only the days that are signalled.
{{ config(materialized='table') }}

select day, count(*) as orders, sum(amount) as revenue
from {{ source('wap', 'orders_signalled') }}
group by day
