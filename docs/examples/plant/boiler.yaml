description: A boiler's PLC, read each second, with an alarm that does not wait for the next batch.
params:
  plc: tcp://192.168.1.10:502
steps:
  - id: readings
    read_modbus:
      url: ${params.plc}
      every: 1s
      map: maps/boiler.csv
      addresses: modicon
  - write: plant.boiler
  - from: readings
    alarm: { when: flow_temperature > 95, clear: flow_temperature < 90, for: 2s, stale: 30s }
  - write: { table: plant.alarms, priority: urgent }
