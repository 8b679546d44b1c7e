# Keeps a position when the vessel has moved, and tells the hub at once of shallow water or a silent sounder.
steps:
  - id: instruments
    read_socket: { url: "udp://0.0.0.0:10110", format: nmea }
  - filter: sentence = 'RMC' AND valid
  - select: [time, latitude, longitude, speed_knots, course_true]
  - deadband:
      column: [latitude, longitude]
      threshold: 0.0001
      heartbeat: 10m
  - write: vessel.positions
  - from: instruments
    alarm:
      when: depth_m < 5
      clear: depth_m > 6
      stale: 5m
  - select: [time, depth_m, state, reason]
  - write:
      table: vessel.alarms
      priority: urgent
