# Each case is a file and the rows that it must give. With `options` it is read by a pipeline with just those;
# otherwise by the draft of `new`, with its `flags`. `rows` lists some of the columns, and `~` is null.
- title: a date and a time as twelve digits
  options: { time: at }
  text: "at,v\n202602170900,1\n202602311000,2\n202602171030,3\n"
  rows: [time|v, 2026-02-17T09:00:00Z|1, 2026-02-17T10:30:00Z|3]
  quarantined: 1
- title: a date and an hour as ten digits
  options: { time: at }
  text: "at,v\n2026021709,1\n"
  rows: [time, 2026-02-17T09:00:00Z]
- title: ten digits are drafted as a date
  text: "MESS_DATUM;v\n2026021709;1\n2026021710;2\n"
  rows: [time, 2026-02-17T09:00:00Z, 2026-02-17T10:00:00Z]
- title: Unix times stay so, though one looks like a date
  options: { time: at }
  text: "at,v\n1701011200,1\n1701011260,2\n1701019999,3\n"
  rows: [time, 2023-11-26T15:06:40Z, 2023-11-26T15:07:40Z, 2023-11-26T17:33:19Z]
- title: digits that are a date or a Unix time are refused
  options: { time: at }
  text: "at,v\n260217090000,1\n"
  error: could be a date or a Unix time
- title: and new asks about them
  text: "time,v\n260217090000,1\n"
  asks: --time-format '%y%m%d%H%M%S'
- title: a zone in the heading
  options: { time: "Date Time, GMT-05:00" }
  text: "#,\"Date Time, GMT-05:00\",v\n1,2026-02-17 08:00,1\n"
  rows: [time, 2026-02-17T13:00:00Z]
- title: a heading with the summer's zone knows better than the draft of a winter file
  options: { time: "Date Time, GMT-05:00", timezone: "-05:00" }
  text: "\"Date Time, GMT-04:00\",v\n2026-07-17 08:00,1\n"
  rows: [time, 2026-07-17T12:00:00Z]
- title: Performance Monitor's minutes west
  text: |
    "(PDH-CSV 4.0) (W. Europe Standard Time)(-60)","\\PC\Memory\Available MBytes"
    "02/17/2026 09:00:00.123"," "
    "02/17/2026 09:00:15.123","812"
  rows: [time, 2026-02-17T08:00:00.123Z, 2026-02-17T08:00:15.123Z]
- title: a zone in a note above the header
  text: "Time zone: UTC+05:30\n\ntime,v\n2026-02-17 09:00,1\n"
  rows: [time, 2026-02-17T03:30:00Z]
- title: a fixed offset
  options: { timezone: "+05:45" }
  text: "time,v\n2026-02-17 09:00:00,1\n2026-02-17 09:00:00Z,1\n"
  rows: [time, 2026-02-17T03:15:00Z, 2026-02-17T09:00:00Z]
- title: zone abbreviations after each time
  text: "when,v\n25.10.26 02:30:00 CEST,1\n25.10.26 02:30:00 CET,2\n"
  rows: [time, 2026-10-25T00:30:00Z, 2026-10-25T01:30:00Z]
- title: a column of zones
  text: "datetime\ttz_cd\tv\n2026-02-17 08:00\tEST\t1\n2026-07-17 08:00\tEDT\t2\n"
  rows: [time, 2026-02-17T13:00:00Z, 2026-07-17T12:00:00Z]
- title: an abbreviation with several meanings
  text: "time,v\n2026-02-17 08:00 CST,1\n"
  asks: --timezone '-06:00'
- title: which the place settles
  flags: { timezone: Asia/Shanghai }
  text: "time,v\n2026-02-17 08:00 CST,1\n"
  rows: [time, 2026-02-17T00:00:00Z]
- title: a date and a time of day under foreign names
  text: "Päivä;Klo;kWh\n17.2.2026;0:15;0,5\n17.2.2026;13:30;1\n"
  rows: [time|kWh, 2026-02-17T00:15:00Z|0.5, 2026-02-17T13:30:00Z|1]
- title: a time of day before its date, and a month in German
  text: "Uhrzeit;Datum;v\n13:30:00;17. Mär 2026;1\n"
  rows: [time, 2026-03-17T13:30:00Z]
- title: a date alone beside a time of day is noted
  options: { time: day }
  text: "day,clock,v\n2026-02-17,13:30,1\n"
  log: "time: [day, clock]"
- title: a year, a day of the year, and hours with minutes as one number
  text: "Year,DOY,HHMM,v\n2026,48,5,1\n2026,48,130,2\n2026,48,2400,3\n"
  rows: [time, 2026-02-17T00:05:00Z, 2026-02-17T01:30:00Z, 2026-02-18T00:00:00Z]
- title: a date and an hour
  text: "Date,Hour,v\n20260217,0,1\n20260217,13,2\n"
  rows: [time, 2026-02-17T00:00:00Z, 2026-02-17T13:00:00Z]
- title: a two-digit year after a day and a month
  text: "at,v\n17/02/26 13:00,1\n"
  rows: [time, 2026-02-17T13:00:00Z]
- title: a day or a month first
  text: "at,v\n03/04/2026 13:00,1\n"
  asks: --time-format '%d/%m/%Y %H:%M' for 2026-04-03T13:00:00Z, or --time-format '%m/%d/%Y %H:%M' for 2026-03-04
- title: which the flag settles
  flags: { time_format: "%d/%m/%Y %H:%M" }
  text: "at,v\n03/04/2026 13:00,1\n"
  rows: [time, 2026-04-03T13:00:00Z]
- title: times with no year, across New Year
  written: 2026-01-02
  text: "at,v\nDec 31 23:59:00,1\nJan  1 00:01:00,2\n"
  rows: [time, 2025-12-31T23:59:00Z, 2026-01-01T00:01:00Z]
- title: a spreadsheet's day numbers
  text: "Date,v\n46070.375,1\n"
  rows: [time, 2026-02-17T09:00:00Z]
- title: a time_format that does not fit says where
  flags: { time_format: "%d.%m.%Y %H:%M" }
  text: "at,v\n17.02.2026T09:00,1\n"
  error: it has "T09:00" where " " should be
- title: a time_format with minutes for the month
  flags: { time_format: "%Y-%M-%d %H:%M" }
  text: "at,v\n2026-02-17 09:00,1\n"
  error: --time-format has the minute twice; %m is the month
- title: the passes of the autumn hour alternate
  options: { timezone: Europe/Berlin }
  text: "time\n2026-10-25 01:00\n2026-10-25 02:00\n2026-10-25 02:00\n2026-10-25 03:00\n"
  rows: [time, 2026-10-24T23:00:00Z, 2026-10-25T00:00:00Z, 2026-10-25T01:00:00Z, 2026-10-25T02:00:00Z]
- title: the autumn hour with the newest row first
  options: { timezone: Europe/Berlin }
  text: "time\n2026-10-25 03:00\n2026-10-25 02:30\n2026-10-25 02:00\n2026-10-25 02:30\n2026-10-25 02:00\n2026-10-25 01:30\n"
  rows:
    [
      time,
      2026-10-25T02:00:00Z,
      2026-10-25T01:30:00Z,
      2026-10-25T01:00:00Z,
      2026-10-25T00:30:00Z,
      2026-10-25T00:00:00Z,
      2026-10-24T23:30:00Z,
    ]
- title: two sensors that share each time are not taken for two passes
  options: { timezone: Europe/Berlin }
  text: "time\n2026-10-25 01:30\n2026-10-25 01:30\n2026-10-25 02:00\n2026-10-25 02:00\n"
  rows: [time, 2026-10-24T23:30:00Z, 2026-10-24T23:30:00Z, 2026-10-25T00:00:00Z, 2026-10-25T00:00:00Z]
- title: an autumn hour that comes only once is unclear
  options: { timezone: Europe/Berlin }
  text: "time\n2026-10-25 01:30\n2026-10-25 02:30\n2026-10-25 03:30\n"
  log: is unclear
- title: midnight with no time of day
  text: "at,v\n17/02/2026 23:50,1\n18/02/2026,2\n"
  rows: [time, 2026-02-17T23:50:00Z, 2026-02-18T00:00:00Z]
- title: a time of day with a point
  text: "Päivä;Kello;kWh\n17.2.2026;0.15;0,5\n17.2.2026;13.30;1,5\n"
  rows: [time, 2026-02-17T00:15:00Z, 2026-02-17T13:30:00Z]
- title: a time of day with an h
  text: "Date;Heure;kWh\n17/02/2026;00h15;0,5\n17/02/2026;13h30;1,5\n"
  rows: [time, 2026-02-17T00:15:00Z, 2026-02-17T13:30:00Z]
- title: a time of day with dashes
  text: "Date,Time,kWh\n2026-02-17,09-00-00,0.5\n2026-02-17,13-30-00,1.5\n"
  rows: [time, 2026-02-17T09:00:00Z, 2026-02-17T13:30:00Z]
- title: a time of day as a fraction
  text: "Date,Time,v\n46070,0.375,0.5\n46070,0.5625,1.5\n"
  rows: [time, 2026-02-17T09:00:00Z, 2026-02-17T13:30:00Z]
- title: a duration is not the time of day
  text: "Date,Duration,Start,kWh\n2026-02-17,00:15,09:00,0.5\n2026-02-17,00:15,13:30,1.5\n"
  rows: [time, 2026-02-17T09:00:00Z, 2026-02-17T13:30:00Z]
- title: the end of a stretch is no offset
  text: "Date,Interval,kWh\n2026-02-17,00:00-00:15,0.5\n2026-02-17,13:30-13:45,1.5\n"
  rows: [time, 2026-02-17T00:00:00Z, 2026-02-17T13:30:00Z]
- title: nor is the end of a stretch with its own date
  text: "MTU,MW\n17.02.2026 09:00 - 17.02.2026 10:00,1\n17.02.2026 10:00 - 17.02.2026 11:00,2\n"
  rows: [time, 2026-02-17T09:00:00Z, 2026-02-17T10:00:00Z]
- title: an offset that stays the same is one
  text: "time,v\n2026-02-17 09:00-05:00,1\n2026-02-17 10:00-05:00,2\n"
  rows: [time, 2026-02-17T14:00:00Z, 2026-02-17T15:00:00Z]
- title: a column that counts up through each day is asked about
  text: "Nap,Ido,v\n2026-02-17,9.30,1\n2026-02-17,10.00,2\n"
  asks: "--time 'Nap,Ido' for 9.30"
- title: a stretch is dated by its start, in any order of columns
  text: "To time,To date,From time,From date,v\n00:00,2026-02-18,23:45,2026-02-17,1\n"
  rows: [time, 2026-02-17T23:45:00Z]
- title: PM in Spanish
  text: "Time,T\n17/02/2026 01:00:00 p. m.,1.5\n17/02/2026 02:00:00 p. m.,1.5\n"
  rows: [time, 2026-02-17T13:00:00Z, 2026-02-17T14:00:00Z]
- title: PM in Chinese
  text: "Time,T\n2026/2/17 下午 01:00:00,1.5\n2026/2/17 下午 02:00:00,1.5\n"
  rows: [time, 2026-02-17T13:00:00Z, 2026-02-17T14:00:00Z]
- title: a time before its date in one column
  text: "Time,T\n09:00:00 17/02/2026,1.5\n10:00:00 17/02/2026,1.5\n"
  rows: [time, 2026-02-17T09:00:00Z, 2026-02-17T10:00:00Z]
- title: a day of the year in ISO 8601
  text: "Time,T\n2026-048T09:00:00Z,1.5\n2026-048T10:00:00Z,1.5\n"
  rows: [time, 2026-02-17T09:00:00Z, 2026-02-17T10:00:00Z]
- title: a word that could mean PM is not passed over
  text: "time,v\n2026/2/17 01:00:00 CH,1\n"
  asks: "--time-format"
- title: a heading with the winter's zone and the summer's
  text: |
    #,DATE/TIME (EST/EDT),Ch: 1 - Temperature   (°C)
    1,07/17/2025 08:00:00,3.5
    2,07/17/2025 09:00:00,3.5
  rows: [time, 2025-07-17T12:00:00Z, 2025-07-17T13:00:00Z]
- title: an offset with a fraction
  text: "Date Time (GMT+5.5),T\n2026-02-17 10:00,3.5\n2026-02-17 11:00,3.5\n"
  rows: [time, 2026-02-17T04:30:00Z, 2026-02-17T05:30:00Z]
- title: an offset with a true minus sign
  text: "Date Time (UTC−05:00),T\n2026-02-17 10:00,3.5\n"
  rows: [time, 2026-02-17T15:00:00Z]
- title: a zone that is spelled out may have summer time
  text: "Timestamp (Eastern Standard Time),T\n2026-02-17 08:00,3.5\n2026-02-17 09:00,3.5\n"
  asks: "--timezone 'America/New_York' for a clock that changes"
- title: an unknown one is not taken for UTC
  text: "Time (Nepal Standard Time),v\n2026-02-17 09:00,1\n"
  asks: "--timezone"
- title: a column of places
  text: "time,T,timezone\n2026-02-17 10:00,3.5,Europe/Berlin\n2026-02-17 11:00,3.5,Europe/Berlin\n"
  rows: [time, 2026-02-17T09:00:00Z, 2026-02-17T10:00:00Z]
- title: a time in UTC comes before a local one
  text: "time_local,time_utc,T\n2026-02-17 10:00,2026-02-17 09:00,3.5\n2026-02-17 11:00,2026-02-17 10:00,3.5\n"
  rows: [time, 2026-02-17T09:00:00Z, 2026-02-17T10:00:00Z]
- title: a column of offsets with no sign
  text: "time,v,utc_offset\n2026-02-17 09:00,1,1\n"
  rows: [time, 2026-02-17T08:00:00Z]
- title: a sensor's offset and the wind's direction are no zones
  text: "time,wind,offset\n2026-02-17 09:00,WEST,-5\n"
  rows: [time|wind|offset, 2026-02-17T09:00:00Z|WEST|-5]
- title: a zone beside the rows of a JSON document
  file: a1.json
  text: '{"timezone":"Europe/Oslo","rows":[{"time":"2026-02-17T09:00"}]}'
  rows: [time, 2026-02-17T08:00:00Z]
- title: hours with a fraction
  text: "Date,Hour,v\n2026-02-17,9.25,1\n2026-02-17,9.50,2\n2026-02-17,9.75,2\n2026-02-17,10.00,2\n"
  rows: [time, 2026-02-17T09:15:00Z, 2026-02-17T09:30:00Z, 2026-02-17T09:45:00Z, 2026-02-17T10:00:00Z]
- title: hours with one decimal
  text: "Date,Hour,v\n2026-02-17,9.0,1\n2026-02-17,9.5,2\n2026-02-17,10.0,2\n"
  rows: [time, 2026-02-17T09:00:00Z, 2026-02-17T09:30:00Z, 2026-02-17T10:00:00Z]
- title: and after a day of the year
  text: "Year,DOY,Hour,v\n2026,48,9,1\n2026,48,9.5,2\n2026,48,10,2\n"
  rows: [time, 2026-02-17T09:00:00Z, 2026-02-17T09:30:00Z, 2026-02-17T10:00:00Z]
- title: a day of the year with a fraction
  text: "Year,DOY,v\n2026,48.375,1\n"
  rows: [time, 2026-02-17T09:00:00Z]
- title: 9.50 may be minutes or a fraction
  text: "Date,Time,v\n2026-02-17,9.50,1\n2026-02-17,10.00,2\n"
  asks: "%H%."
- title: LabVIEW's seconds
  text: "timestamp,v\n3854163600.5,1\n3854163601.5,2\n"
  rows: [time, 2026-02-17T09:00:00.500Z, 2026-02-17T09:00:01.500Z]
- title: .NET's ticks are not taken for Unix time
  text: "timestamp,v\n639069156000000000,1\n639069156010000000,2\n"
  asks: "'dotnet' for 2026-02-17T09:00:00Z"
- title: nor is Windows' file time
  text: "timestamp,v\n134157924000000000,1\n134157924010000000,2\n"
  asks: "'filetime' for 2026-02-17T09:00:00Z"
- title: nor are GPS seconds
  text: "gps_time,v\n1455354018,1\n1455354019,2\n"
  asks: "'gps' for 2026-02-17T09:00:00Z"
- title: a time of day on a spreadsheet's first date
  text: "Date,Time,v\n2026-02-17 00:00:00,1899-12-30 09:00:00,1\n2026-02-17 00:00:00,1899-12-30 09:30:00,1\n"
  rows: [time, 2026-02-17T09:00:00Z, 2026-02-17T09:30:00Z]
- title: PM before a time of day in its own column
  text: "Date,Time,v\n2026/2/17,下午 01:30:00,1\n2026/2/17,下午 02:30:00,1\n"
  rows: [time, 2026-02-17T13:30:00Z, 2026-02-17T14:30:00Z]
- title: PM after a date in three columns
  text: "Year,Month,Day,Time,v\n2026,2,17,1:30 PM,1\n2026,2,17,2:30 PM,1\n"
  rows: [time, 2026-02-17T13:30:00Z, 2026-02-17T14:30:00Z]
- title: milliseconds after a space
  text: "Date,Time,v\n2026-02-17,09:00:00 123,1\n2026-02-17,09:00:01 456,1\n"
  rows: [time, 2026-02-17T09:00:00.123Z, 2026-02-17T09:00:01.456Z]
- title: a running time is no Unix time
  text: "runtime,Logged at,v\n1234567890,2026-02-17 09:00,1\n1234568890,2026-02-17 10:00,2\n"
  rows: [time, 2026-02-17T09:00:00Z, 2026-02-17T10:00:00Z]
- title: sunrise is not a day's time
  text: "date,sunrise,sunset,t\n2026-02-17,07:31,17:30,3\n2026-02-18,07:29,17:32,4\n"
  rows: [time, 2026-02-17T00:00:00Z, 2026-02-18T00:00:00Z]
- title: an observation's time is no running time
  text: "Date,Observation Time,v\n2026-02-17,09:00,1\n"
  rows: [time, 2026-02-17T09:00:00Z]
