# Invented samples in the shapes of real programs' files.
- title: USGS tab-delimited, with a word among the readings
  file: usgs.rdb
  text: "# U.S. Geological Survey\n# Retrieved: 2026-02-18 13:35:25 EST\n#  TS   parameter  Description\n#  7001 00060      Discharge, cubic feet per second\n#\nagency_cd\tsite_no\tdatetime\ttz_cd\t7001_00060\t7001_00060_cd\n5s\t15s\t20d\t6s\t14n\t10s\nUSGS\t01234500\t2026-02-17 08:00\tEST\t740\tP\nUSGS\t01234500\t2026-02-17 08:15\tEST\t745.5\tP\nUSGS\t01234500\t2026-02-17 08:30\tEST\tIce\tP\n"
  rows:
    [
      time|site_no|7001_00060,
      2026-02-17T13:00:00Z|01234500|740,
      2026-02-17T13:15:00Z|01234500|745.5,
      2026-02-17T13:30:00Z|01234500|~,
    ]
- title: LabVIEW, whose settings are as wide as its table
  file: rig.lvm
  text: "LabVIEW Measurement\t\nWriter_Version\t2\nSeparator\tTab\nDecimal_Separator\t,\nDate\t2026/02/17\nTime\t09:00:00,5\n***End_of_Header***\t\n\t\nChannels\t2\t\t\nSamples\t3\t3\t\nDate\t2026/02/17\t2026/02/17\t\nTime\t09:00:00,5\t09:00:00,5\t\nX_Dimension\tTime\tTime\t\nX0\t0,0000000000000000E+0\t0,0000000000000000E+0\t\nDelta_X\t1,000000\t1,000000\t\n***End_of_Header***\t\t\t\nX_Value\tForce\tTravel\tComment\n0,000000\t1,500000\t0,250000\n1,000000\t2,500000\t0,500000\n2,000000\t3,500000\t0,750000\n"
  rows: [X_Value|Force, 0|1.5, 1|2.5, 2|3.5]
- title: Solinst, with milliseconds in a column
  file: solinst.csv
  text: |
    Serial_number:
    2000001
    Project ID:

    Location:
    Well 4
    LEVEL
    UNIT: m
    Offset: 0.000000 m
    TEMPERATURE
    UNIT: °C
    Date,Time,ms,LEVEL,TEMPERATURE
    2026/02/17,09:00:00 am,0,9.6816,11.942
    2026/02/17,01:00:00 pm,500,9.6821,11.951
  rows: [time|LEVEL, 2026-02-17T09:00:00Z|9.6816, 2026-02-17T13:00:00.500Z|9.6821]
- title: DWD hourly readings
  file: produkt_tu.txt
  text: |
    STATIONS_ID;MESS_DATUM;QN_9;TT_TU;RF_TU;eor
             44;2026021709;    3;   8.1;  80.0;eor
             44;2026021710;    3;-999;-999;eor
             44;2026021711;    3;   8.4;  78.0;eor
  rows: [time|TT_TU, 2026-02-17T09:00:00Z|8.1, 2026-02-17T10:00:00Z|~, 2026-02-17T11:00:00Z|8.4]
- title: KNMI, with its header in a comment and an hour 24
  file: knmi.txt
  text: "# BRON: KNMI\n# YYYYMMDD = datum (YYYY=jaar,MM=maand,DD=dag); \n# HH       = tijd (HH=uur, UT.12 UT=13 MET, 14 MEZT.\n# T        = Temperatuur (in 0.1 graden Celsius)\n# \n# STN,YYYYMMDD,   HH,   DD,    T\n# \n  370,20260217,   23,  240,   64\n  370,20260217,   24,  230,     \n  370,20260218,    1,  220,   34\n"
  rows: [time|T, 2026-02-17T23:00:00Z|64, 2026-02-18T00:00:00Z|~, 2026-02-18T01:00:00Z|34]
- title: a W3C web server log
  file: u_ex.log
  text: |
    #Software: Microsoft Internet Information Services 10.0
    #Version: 1.0
    #Date: 2026-02-17 09:00:00
    #Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port sc-status time-taken
    2026-02-17 09:00:00 10.0.0.1 GET /a - 80 200 15
    2026-02-17 09:00:07 10.0.0.1 POST /b x=1 80 404 7
  rows: [time|sc-status, 2026-02-17T09:00:00Z|200, 2026-02-17T09:00:07Z|404]
- title: WinCC, with a count for its last line
  file: wincc0.csv
  text: |
    "VarName";"TimeString";"VarValue";"Validity";"Time_ms"
    "Flow";"17.02.2026 9:00:00";12,5;1;46070375000
    "Level";"17.02.2026 9:00:00";41;1;46070375000
    "$RT_OFF$";"17.02.2026 9:06:00";0;2;46070379166,6667
    "$RT_COUNT$";4;;;;
  rows: [time|VarValue, 2026-02-17T09:00:00Z|12.5, 2026-02-17T09:00:00Z|41, 2026-02-17T09:06:00Z|0]
  quarantined: 1
- title: Garmin, with units above the names and an offset in a column
  file: garmin.csv
  text: |
    #airframe_info, log_version="1.00", airframe_name="Trainer", system_id="1", mode=NORMAL,
    #yyy-mm-dd, hh:mm:ss,   hh:mm,  ident,      degrees, ft Baro, deg F
      Lcl Date, Lcl Time, UTCOfst, AtvWpt,     Latitude,    AltB, E1 CHT1
              ,         ,        ,       ,             ,   612.5,  187.2
    2026-02-17, 10:00:00,  -05:00,       ,   41.1234567,   612.5,  190.5
    2026-02-17, 10:00:01,  -05:00,   KAAA,   41.1234570,   613.0,  191.5
  rows: [time|E1 CHT1, 2026-02-17T15:00:00Z|190.5, 2026-02-17T15:00:01Z|191.5]
  types: { E1 CHT1: "double, deg F" }
  quarantined: 1
- title: PVGIS, with a small table above the readings and notes below
  file: pvgis.csv
  text: |
    Latitude (decimal degrees): 45.000
    Longitude (decimal degrees): 8.000
    Irradiance Time Offset (h): 0.1761
    month,year
    1,2014
    2,2019
    3,2009
    4,2013
    5,2008
    6,2006
    time(UTC),T2m,RH,G(h)
    20140101:0000,2.04,94.38,0.0
    20140101:0100,1.98,95.45,0.0
    20140101:0900,3.5,80.1,149.0

    T2m: 2-m air temperature (degree Celsius)
    RH: relative humidity (%)

    PVGIS (c) European Union, 2001-2026
  rows: [time|T2m, 2014-01-01T00:00:00Z|2.04, 2014-01-01T01:00:00Z|1.98, 2014-01-01T09:00:00Z|3.5]
  quarantined: 3
- title: sysstat, across a restart
  file: sadf.csv
  text: "# hostname;interval;timestamp;CPU;%user;%idle\ndeck7;600;2026-02-17 09:00:00 UTC;-1;4.00;95.00\ndeck7;-1;2026-02-17 09:05:00 UTC;LINUX-RESTART\t(2 CPU)\n# hostname;interval;timestamp;CPU;%user;%idle\ndeck7;600;2026-02-17 09:20:00 UTC;-1;7.50;91.00\n"
  rows: [time|%user, 2026-02-17T09:00:00Z|4, 2026-02-17T09:20:00Z|7.5]
  quarantined: 1
- title: iButton, whose start names its zone
  text: |
    1-Wire/iButton Part Number: DS1922L
    1-Wire/iButton Registration Number: 7A00000011223341
    Mission in Progress?  true
    Sample Rate:  Every 600 second(s)
    Mission Start Time:  Tue Feb 17 13:05:01 CET 2026
    Mission Sample Count:  3
    Roll Over Enabled?  false(no rollover occurred)
    First Sample Timestamp:  Tue Feb 17 13:05:01 CET 2026
    Temperature Logging:  0.0625 C

    Date/Time,Unit,Value
    17/02/26 1:05:01 PM,C,7.5
    17/02/26 1:15:01 PM,C,7.562
    17/02/26 1:25:01 PM,C,8
  rows: [time|Value, 2026-02-17T12:05:01Z|7.5, 2026-02-17T12:15:01Z|7.562, 2026-02-17T12:25:01Z|8]
- title: LI-COR, where Etc/GMT-1 is an hour east
  file: a1.data
  text: "Model:\tLI-7200 Enclosed CO2/H2O Analyzer\nSN:\t72H-0001\nInstrument:\tAIU-0002\nFile Type:\t2\nSoftware Version:\t8.8.15\nTimestamp:\t10:00:00\nTimezone:\tEtc/GMT-1\nDATAH\tSeconds\tNanoseconds\tSequence Number\tDiagnostic Value\tDate\tTime\tCO2 (umol/mol)\tTotal Pressure (kPa)\tCHK\nDATA\t1771318800\t0\t501\t8191\t2026-02-17\t10:00:00:000\t421.25\t99.125\t031\nDATA\t1771318800\t100000000\t516\t8191\t2026-02-17\t10:00:00:100\t421.5\t99.126\t207\nDATA\t1771318800\t200000000\t531\t8191\t2026-02-17\t10:00:00:200\t421.75\t99.124\t114\n"
  rows: [time, 2026-02-17T09:00:00Z, 2026-02-17T09:00:00.100Z, 2026-02-17T09:00:00.200Z]
- title: Davis, with a and p for AM and PM, and names over two lines
  file: a1.txt
  text: "\t\tTemp\tHi\tLow\tOut\tDew\tWind\tWind\t\t\tRain\r\nDate\tTime\tOut\tTemp\tTemp\tHum\tPt.\tSpeed\tDir\tBar  \tRain\tRate\r\n17/02/26\t11:30 a\t3.5\t3.6\t3.1\t84\t1.0\t1.6\tSW\t1011.2\t0.00\t0.0\r\n17/02/26\t12:00 p\t---\t---\t---\t---\t---\t0.0\t---\t1011.0\t0.00\t0.0\r\n17/02/26\t1:30 p\t4.5\t4.6\t4.1\t80\t1.3\t3.2\tWSW\t1010.8\t0.20\t1.2\r\n"
  rows:
    [time|Temp Out|Bar, 2026-02-17T11:30:00Z|3.5|1011.2, 2026-02-17T12:00:00Z|~|1011, 2026-02-17T13:30:00Z|4.5|1010.8]
- title: YSI, whose heading gives the order of day and month
  text: |
    sep=,
    KOR Export File,,,,,,
    FILE CREATED:,2/18/2026 10:15:00 AM,,,,,
    ,,,,,,
    ,,,MEAN VALUE:,512.5,7.25,4.5
    ,,,STANDARD DEVIATION:,0.5,0.1,0.2
    ,,,,,,
    ,,,SENSOR SERIAL NUMBER:,21A100001,21A100002,21A100001
    Date (MM/DD/YYYY),Time (HH:mm:ss),Time (Fract. Sec),Site Name,SpCond µS/cm,pH,Temp °C
    02/03/2026,09:00:00,0,Weir,512.0,7.2,4.312
    02/03/2026,09:15:00,0,Weir,513.0,7.3,4.688
  rows: [time|pH, 2026-02-03T09:00:00Z|7.2, 2026-02-03T09:15:00Z|7.3]
- title: IAGA-2002, with a bar for a margin
  file: a1.min
  text: |2
     Format                 IAGA-2002                                    |
     Station Name           Hill                                         |
     IAGA CODE              HIL                                          |
     Geodetic Latitude      55.300                                       |
     Reported               XYZF                                         |
     Data Type              variation                                    |
    DATE       TIME         DOY     HILX      HILY      HILZ      HILF   |
    2026-02-17 09:00:00.000 048     17500.25   -310.50  46800.75  88888.00
    2026-02-17 09:01:00.000 048     99999.00  99999.00  99999.00  88888.00
    2026-02-17 09:02:00.000 048     17500.75   -310.25  46800.50  88888.00
  rows: [time|HILX|HILF, 2026-02-17T09:00:00Z|17500.25|~, 2026-02-17T09:01:00Z|~|~, 2026-02-17T09:02:00Z|17500.75|~]
- title: MELSEC, with types above the names
  text: "[LOGGING],RD81DL96_1,3,4,5,2\r\nOven 2\r\nDATETIME[YYYY/MM/DD hh:mm:ss],INDEX,SHORT[DEC.0],FLOAT[EXP.3],TRIGGER[*]\r\nTIME,INDEX,Count,Heat,Trigger\r\n2026/02/17 09:00:00,1,123,1.805E+02,\r\n2026/02/17 09:00:10,2,124,1.810E+02,*\r\n2026/02/17 09:00:20,3,125,1.815E+02,\r\n"
  rows: [time|Heat, 2026-02-17T09:00:00Z|180.5, 2026-02-17T09:00:10Z|181, 2026-02-17T09:00:20Z|181.5]
- title: Campbell arrays, with no header
  file: a1.dat
  text: "101,2026,48,900,12.5,3.25\n101,2026,48,1000,12.6,3.5\n101,2026,48,1100,12.6,3.5\n"
  rows: [time|column_5, 2026-02-17T09:00:00Z|12.5, 2026-02-17T10:00:00Z|12.6, 2026-02-17T11:00:00Z|12.6]
- title: a database shell, with a rule under the names
  file: a1.txt
  quarantined: 1
  text: |
    Time                 Level   Flow
    -------------------  ------  -----
    2026-02-17 09:00:00    1.50   12.5
    2026-02-17 09:10:00    1.75   13.5

    (2 rows affected)
  rows: [time|Level, 2026-02-17T09:00:00Z|1.5, 2026-02-17T09:10:00Z|1.75]
