# Listens to a GPS receiver for most of each minute, and keeps a position when the vessel has moved.
every: 1m
params:
  device: /dev/ttyACM0
steps:
  - command:
      run: [cat, "${params.device}"]
      stop_after: 50s
  - script: scripts/nmea.mjs
  - deadband:
      column: [latitude, longitude]
      threshold: 0.0001
      heartbeat: 10m
  - write: vessel.positions
