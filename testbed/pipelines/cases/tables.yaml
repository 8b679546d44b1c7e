- title: TOA5 under any extension, with its units
  file: tower.dat
  text: &toa5 |
    "TOA5","Pier","CR1000","1","Std.32","CPU:pier.CR1","5","Min"
    "TIMESTAMP","RECORD","Level"
    "TS","RN","cm"
    "","","Smp"
    "2026-02-17 09:00:00",7,"NAN"
    "2026-02-17 09:01:00",8,41.5
  rows: &pier [time|RECORD|Level, 2026-02-17T09:00:00Z|7|~, 2026-02-17T09:01:00Z|8|41.5]
  types: { RECORD: integer, Level: "double, cm" }
- title: TOA5 with no option but its format
  options: { format: toa5 }
  text: *toa5
  rows: *pier
- title: a row of units is no row, even with no options
  options: {}
  text: "time,flow\n,m³/h\n2026-02-17 09:00,2.50\n"
  rows: [flow, "2.5"]
- title: an inverter's six lines of header
  text: |
    sep=;
    Version CSV1|Tool SE|Delimiter semicolon

    ;SN: 2100;SN: 2100
    ;SB 3000;SB 3000
    ;2100123;2100123
    ;Total yield;Power
    ;Counter;Analog
    dd.MM.yyyy HH:mm:ss;kWh;kW
    17.02.2026 09:00:00;1201,5;0,25
    17.02.2026 09:05:00;1201,75;0,5
  rows: [time|Total yield|Power, 2026-02-17T09:00:00Z|1201.5|0.25, 2026-02-17T09:05:00Z|1201.75|0.5]
  types: { Power: "double, kW" }
- title: names over two lines
  text: ",Pump 1,,Pump 2,\ntime,flow,head,flow,head\n2026-02-17 09:00,1,2,3,4\n"
  rows: [Pump 1 head|Pump 2 flow, 2|3]
- title: a header of several lines that comes again
  text: "time,v\n,kW\n2026-02-17 09:00,1\ntime,v\n,kW\n2026-02-17 09:01,2\n"
  rows: [v, "1", "2"]
- title: a file that lacks the row of units loses no row
  options: { header_rows: [names, units] }
  text: "time,v\n2026-02-17 09:00,1\n2026-02-17 09:01,2\n"
  rows: [v, "1", "2"]
- title: a title with more fields than the table
  options: {}
  text: "Site,North,Logger,77,Firmware,3.1\ntime,v\n2026-02-17 09:00,1\n"
  rows: [time|v, 2026-02-17T09:00:00Z|1]
- title: a longer title than the sample's
  options: { skip: 1, time: at }
  text: "Pump log\nShift B\nat,v\n2026-02-17 09:00,1\n"
  rows: [v, "1"]
- title: annotated CSV with two tables
  text: |
    #datatype,string,dateTime:RFC3339,dateTime:RFC3339,double
    ,result,_start,_time,_value
    ,,2026-02-01T00:00:00Z,2026-02-17T09:00:00Z,1.5

    #datatype,string,dateTime:RFC3339,dateTime:RFC3339,double
    ,result,_start,_time,_value
    ,,2026-02-01T00:00:00Z,2026-02-17T09:01:00Z,2.5
  rows: [time|_value, 2026-02-17T09:00:00Z|1.5, 2026-02-17T09:01:00Z|2.5]
- title: rows that gain a field are never the header
  options: {}
  text: "n,v\n1,5\n2,6\n3,7,ok\n4,8,ok\n5,9,ok\n"
  rows: [n|v, 1|5, 2|6]
  quarantined: 3
- title: and the draft keeps them
  text: "n,v\n1,5\n2,6\n3,7,ok\n4,8,ok\n5,9,ok\n"
  rows: [v|column_3, 5|~, 6|~, 7|ok, 8|ok, 9|ok]
- title: rows that leave out their last fields
  text: "n,v,event\n1,5,start\n2,6\n3,7\n"
  rows: [v|event, 5|start, 6|~, 7|~]
- title: one line that was cut short is no habit
  text: "n,v,w\n1,5,15\n2,6\n3,7,17\n"
  rows: [n, "1", "3"]
  quarantined: 1
- title: aligned columns, with spaces in a name and in the time
  file: mast.txt
  text: |
    time                 Wind speed   Dir
    2026-02-17 09:00:00         6.5   240
    2026-02-17 09:10:00        12.5    85
  rows: [time|Wind speed|Dir, 2026-02-17T09:00:00Z|6.5|240, 2026-02-17T09:10:00Z|12.5|85]
- title: one space as the delimiter does not shift aligned columns
  options: { delimiter: " " }
  text: "n   dir  gust\n1   240   7.5\n2         8.5\n"
  rows: [n|dir|gust, 1|240|7.5, 2|~|8.5]
- title: no header
  file: level.dat
  text: "2026-02-17 09:00:00\t1.5\n2026-02-17 09:10:00\t1.75\n"
  rows: [time|column_2, 2026-02-17T09:00:00Z|1.5, 2026-02-17T09:10:00Z|1.75]
- title: a footer does not make the readings text
  options: {}
  text: "time,v\n2026-02-17 09:00,1.50\nEnd,of data\n"
  rows: [v, "1.5"]
  quarantined: 1
- title: a line that NUL bytes cut short
  options: {}
  text: "tank,level\nT4,1.5\nT4,1.\0\0\0\0T4,2.25\n\0\0\0"
  rows: [tank|level, T4|1.5, T4|2.25]
  quarantined: 1
  log: 4 NUL bytes near line 3
- title: NUL bytes just below the header
  options: {}
  text: "tank,level\n\0\0\0T4,1.5\n"
  rows: [tank, T4]
- title: a row of words after the first row is never the header
  text: "Serial,123\nat,a,b\n2026-02-17 09:00,1,2\nERR,ERR,ERR\n2026-02-17 09:02,3,4\n2026-02-17 09:03,5,6\n"
  rows: [a, "1", "3", "5"]
  quarantined: 1
- title: notes with dates are not the table
  options: {}
  text: "Site,North\nStart,2026-02-17\nEnd,2026-02-18\n\na,time,b\n1,2026-02-17 09:00,2\n3,2026-02-17 09:01,4\n5,2026-02-17 09:02,6\n7,2026-02-17 09:03,8\n"
  rows: [a, "1", "3", "5", "7"]
- title: a first row with a two-digit year is no header
  text: "A,02-17-26 10:27:00,on\nA,02-17-26 10:28:00,off\n"
  rows: [time, 2026-02-17T10:27:00Z, 2026-02-17T10:28:00Z]
