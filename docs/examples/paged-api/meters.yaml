# Takes the readings that a gateway has added since the last run, and says where each meter is.
every: 10m
steps:
  - id: readings
    read_http:
      url: ${env.GATEWAY_URL}/readings
      headers:
        authorization: Bearer ${secret.gateway_token}
      records: data
      page: { next: next_cursor, param: cursor }
      since: { column: id, param: after_id }
      time: taken_at
  - id: meters
    read_files: lookups/meters.csv
  - from: [readings, meters]
    join: { on: meter, type: left }
  - select: [time, meter, site, kwh]
  - write: energy.readings
