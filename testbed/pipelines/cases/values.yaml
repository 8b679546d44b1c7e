- title: hexadecimal IDs stay text
  file: bus.log
  options: { pattern: '(?<id>\w+)#(?<data>\w+)' }
  text: "244#0A\n3E8#FF\n1E2#0C\n100#0D\n"
  rows: [id, "244", "3E8", "1E2", "100"]
- title: numbers with an exponent stay numbers
  options: {}
  text: "a,b\n1e3,3E8\n25,1.5\n"
  rows: [a|b, 1000|300000000, 25|1.5]
- title: a float of 17 digits with a small exponent
  options: {}
  text: "v\n3.1000000000000002e-025\n9.50\n"
  rows: [v, "3.1000000000000004e-25", "9.5"]
- title: markers by word and by value
  options: { null_values: [Bad Input, -9999] }
  text: "v\nbad input\n-9999.0\n1.50\n"
  rows: [v, "~", "~", "1.5"]
- title: markers for one column
  options: { null_values: { dir: [999] } }
  text: "dir,hpa\n999,999\n"
  rows: [dir|hpa, ~|999]
- title: the draft proposes markers
  text: "a,b,c\nBad Input,-9999,NaN\n1.5,4,2.5\n"
  rows: [a|b|c, ~|~|~, 1.5|4|2.5]
- title: but leaves them alone where they are words
  text: "country,v\nMM,MM\nNO,1.5\n"
  rows: [country|v, MM|~, NO|1.5]
- title: markers in JSON
  file: a.ndjson
  text: "{\"v\":\"NAN\"}\n{\"v\":NaN}\n{\"v\":1.5}\n"
  rows: [v, "~", "~", "1.5"]
- title: a bad cell costs only itself
  options: { bad_cells: keep, columns: { a: double } }
  text: "a,b\n1.5,2\nOVER,3\n"
  rows: [a|b|_bad_cells, 1.5|2|~, '~|3|{"a":"OVER"}']
  log: "1 bad cell became null: 1 in a"
- title: a word among readings is drafted as a bad cell
  text: "a,b\n1.5,2\nOVER,3\n2.5,4\n"
  rows: [a|_bad_cells, 1.5|~, '~|{"a":"OVER"}', 2.5|~]
- title: a comma for decimals or for thousands
  text: "a;b\n1,234;x\n"
  asks: --decimal '.' for 1234, or --decimal ',' for 1.234
- title: a whole number in the sample does not shut out a fraction
  text: "v\n1\n2\n"
  later: "v\n2.5\n"
  rows: [v, "1", "2", "2.5"]
- title: a column named like a reference stays a name
  text: "time,${env.HOME} (kW)\n2026-02-17 09:00,1.5\n"
  rows: ["${env.HOME} (kW)", "1.5"]
- title: a comparison that meets NaN says so
  options: {}
  filter: kw > 5000
  text: "kw\n1.5\nNaN\n"
  rows: [kw, NaN]
  log: A comparison met NaN in kw
- title: floats of 17 digits are drafted as doubles, though a decimal could hold them
  text: "v\n3.1000000000000002e-015\n1.2345678901234569e-05\n9.50\n"
  types: { v: double }
- title: the largest float stands for a missing value
  text: |
    time,a,b
    2026-02-17 09:00:00,-9.99E+02,3.4028235E+38
    2026-02-17 09:10:00,1.5,2.5
    2026-02-17 09:20:00,nan,-3.4028235E+38
  rows: [a|b, ~|~, 1.5|2.5, ~|~]
- title: a word among whole numbers is a bad cell
  text: |
    time,a,b
    2026-02-17 09:00:00,Shutdown,<0.5
    2026-02-17 09:10:00,15,2.5
    2026-02-17 09:20:00,17,1.5
    2026-02-17 09:30:00,18,1.5
  rows: [a|b, ~|~, 15|2.5, 17|1.5, 18|1.5]
- title: a unit at the end of a name
  types:
    {
      "Temp °C": "double, °C",
      "Cond µS/cm": "double, µS/cm",
      "In/Out": "double",
      "Pump A": "double",
      "Air (°F)": "double, °F",
    }
  text: "Temp °C,Cond µS/cm,In/Out,Pump A,Air (°F)\n1.5,2.5,3.5,4.5,5.5\n"
