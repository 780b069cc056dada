title: Validate, enrich and route
summary: Checks sign-ups against rules, adds a region from a look-up, and splits them into two files.
reads: Folder
writes: CSV
tags: [files, quality, sql]
rank: 3
arrivals: [signups/sample.csv]
details:
  - >-
    A row that breaks a rule is not lost. It becomes a dead letter, with its file, line and reason.
    Correct it or the flow, and replay it: it then takes the same way as the others.
  - The sample has one bad row on purpose.
steps:
  - text: Load the sample. The exit status 3 says that there are dead letters.
    command: headrace run signups
  - text: The good rows are in `out/`. See why one is not.
    command: headrace dead-letters list signups
