# Follows a log through its rotations, keeps what is not routine, and sends errors first.
on_file: logs/controller.log
steps:
  - id: log
    read_files:
      glob: logs/controller.log
      pattern: '^(?<at>\S+ \S+) (?<level>[A-Z]+) +(?<message>.*)$'
      time: at
      timezone: Europe/Oslo
  - filter: level = 'WARN'
  - write: controller.warnings
  - from: log
    filter: level = 'ERROR'
  - write:
      table: controller.errors
      priority: urgent
