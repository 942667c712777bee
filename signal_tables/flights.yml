# Departures from New York's three airports. Publish airlines first: carrier refers to it.
partition_by: [day]

columns:
  day: date                 # of the scheduled departure, in New York
  dep_time: bigint          # local clock times, as HHMM; null for a cancelled flight
  sched_dep_time: bigint
  dep_delay: bigint         # minutes
  arr_time: bigint
  sched_arr_time: bigint
  arr_delay: bigint
  carrier: string
  flight: bigint
  tailnum: string
  origin: string
  dest: string
  air_time: bigint          # minutes
  distance: bigint          # miles
  hour: bigint
  minute: bigint
  time_hour: timestamp

key: [carrier, flight, origin]

rules:
  goes_somewhere: "origin <> dest"
  schedule_agrees: "sched_dep_time = hour * 100 + minute"
  # A stormy day loses up to a quarter of its flights. Past that, a person should look before anyone averages delays.
  departed: {check: "dep_time IS NOT NULL", mostly: 0.75}
  under_660_mph: {check: "air_time IS NULL OR distance <= 11 * air_time", on_fail: warn}

references: {carrier: airlines.carrier}

suites: [flights]           # expectations/flights.json

anomalies: true
