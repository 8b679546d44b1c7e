- title: NMEA, where a fix before the first date takes that date
  file: gps.txt
  text: |
    $GPGGA,235959.50,4807.038,N,01131.000,W,1,08,0.9,545.4,M,46.9,M,,
    $GPRMC,000000.50,A,4807.038,S,01131.000,E,022.4,084.4,180226,003.1,W
    $HEHDT,274.07,T
    $GPGGA,000001,,,,,0,00,,,M,,M,,
  rows:
    - time|sentence|latitude|longitude|heading_true
    - 2026-02-17T23:59:59.500Z|GGA|48.1173|-11.5166666667|~
    - 2026-02-18T00:00:00.500Z|RMC|-48.1173|11.5166666667|~
    - 2026-02-18T00:00:00.500Z|HDT|~|~|274.07
    - 2026-02-18T00:00:01Z|GGA|~|~|~
- title: NMEA with a wrong checksum, a cut sentence and one of a maker's own
  file: a.nmea
  options: {}
  text: "$SDDPT,12.5,0.3*62\r\n$SDDPT,12.6,0.3*62\r\n$SDDPT,12\r\n$PXYZ,1,2\r\n"
  rows: [sentence|depth_m|fields, DPT|12.5|~, "XYZ|~|1,2"]
  quarantined: 2
- title: NMEA with spaces at the end of a line
  file: a.nmea
  text: "$HCHDG,98.3,,,12.6,W  \n"
  rows: [heading_sensor|deviation|variation, 98.3|~|-12.6]
- title: syslog with no year, and a record of several lines
  file: messages
  written: 2024-03-01
  text: "Feb 29 09:00:05 deck7 pumpd[412]: fault 12\n    at valve 3\nMar  1 00:00:00 deck7 kernel: up\n"
  rows:
    [
      time|host|app|pid|message,
      "2024-02-29T09:00:05Z|deck7|pumpd|412|fault 12\n    at valve 3",
      2024-03-01T00:00:00Z|deck7|kernel|~|up,
    ]
- title: syslog as RFC 5424 has it
  file: a.log
  text: |
    <165>1 2026-02-17T09:00:00.000003+01:00 plc7 pumpd - ID47 [gauge@1 bar="3\]" bar="4"] high
    <14>1 2026-02-17T09:00:01Z - - - - -
  rows:
    - time|facility|severity|message_id|data|message
    - '2026-02-17T08:00:00.000003Z|local4|notice|ID47|{"gauge@1":{"bar":["3]","4"]}}|high'
    - 2026-02-17T09:00:01Z|user|info|~|~|~
- title: a program's log with a stack trace
  file: app.log
  text: "2026-02-17 09:00:01,250 INFO pump is up\n2026-02-17 09:00:02,500 ERROR valve is stuck\nTraceback:\n  line 3\n"
  rows:
    [
      time|message,
      2026-02-17T09:00:01.250Z|INFO pump is up,
      "2026-02-17T09:00:02.500Z|ERROR valve is stuck\nTraceback:\n  line 3",
    ]
- title: blocks of lines as records
  file: a.log
  options: { record_start: ^Sample, pattern: 'Sample (?<n>\d+).*pH: (?<ph>\S+)' }
  text: "Sample 1\npH: 7.5\n\nSample 2\nTemp: 3\npH: 6.25\n"
  rows: [n|ph, 1|7.5, 2|6.25]
- title: NDJSON with CR line ends and NUL bytes
  file: a.ndjson
  options: {}
  text: "{\"v\":1}\r\0\0{\"v\":2}\r"
  rows: [v, "1", "2"]
- title: a JSON list named .ndjson is told so
  file: a.ndjson
  options: {}
  text: "[\n  {\"v\": 1},\n  {\"v\": 2},\n]\n"
  log: "needs `format: json`"
  quarantined: 4
- title: and is drafted as JSON
  file: a.ndjson
  text: "[\n  {\"v\": 1},\n  {\"v\": 2}\n]\n"
  rows: [v, "1", "2"]
- title: a list deep in a JSON document
  file: a.json
  text: '{"site": "a", "data": {"items": [{"ts": 1771318800, "v": 1}]}}'
  rows: [time|v, 2026-02-17T09:00:00Z|1]
- title: a log with the level before the time
  file: a1.log
  text: "INFO 2026-02-17 09:00:01,123 up\nERROR 2026-02-17 09:00:02,456 down\n  at x\n"
  rows: [prefix|time, INFO|2026-02-17T09:00:01.123Z, ERROR|2026-02-17T09:00:02.456Z]
- title: a web server's access log
  file: a1.log
  text: |
    10.0.0.1 - - [17/Feb/2026:09:00:01 +0100] "GET / HTTP/1.1" 200 12
    10.0.0.2 - - [17/Feb/2026:09:00:02 +0100] "GET /a HTTP/1.1" 404 1
  rows: [time, 2026-02-17T08:00:01Z, 2026-02-17T08:00:02Z]
- title: a log with a zone after the time
  file: a1.log
  text: "2026-02-17 09:00:01 CET [12] LOG: up\n2026-02-17 09:00:02 CET [12] LOG: down\n"
  rows: [time|message, "2026-02-17T08:00:01Z|[12] LOG: up", "2026-02-17T08:00:02Z|[12] LOG: down"]
- title: NMEA behind a logger's date and time
  file: a1.txt
  text: "02/17/2026,09:00:00.123,$HEHDT,274.07,T\n02/17/2026,09:00:01.123,$HEHDT,275.07,T\n"
  rows: [time|heading_true, 2026-02-17T09:00:00.123Z|274.07, 2026-02-17T09:00:01.123Z|275.07]
- title: which also dates a fix
  file: a1.txt
  text: "02/17/2026,09:00:00.2,$GPGGA,090000,4807.038,N,01131.000,W,1,08,0.9,545.4,M,46.9,M,,\n"
  rows: [time, 2026-02-17T09:00:00Z]
- title: a record in colour is a record
  file: a1.log
  text: "2026-02-17 09:00:01 it is up now\n\u001b[31m2026-02-17 09:00:02 it is down now\u001b[0m\n"
  rows: [time, 2026-02-17T09:00:01Z, 2026-02-17T09:00:02Z]
- title: a flag that is not for the format is refused
  file: a1.ndjson
  flags: { "delimiter": ";" }
  error: "--delimiter does nothing for ndjson"
  text: "{\"a\":1}\n"
