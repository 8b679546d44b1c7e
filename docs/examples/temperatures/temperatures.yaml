# Five-minute machine temperatures in Fahrenheit become hourly rows in Celsius.
schedule: "5 * * * *"
params:
  lowest: 20
steps:
  - read_files:
      glob: incoming/machine_temperature*.csv
      time: timestamp
  - check:
      - range:
          column: value
          min: ${params.lowest}
          max: 120
        action: quarantine
  - derive:
      celsius: (value - 32) / 1.8
  - window:
      every: 1h
      values:
        readings: count(*)
        mean: avg(celsius)
        low: min(celsius)
        high: max(celsius)
  - write: plant.temperature_hourly
