title: A folder of CSV files to one clean CSV
summary: Tidies each file that lands in a folder with SQL, and appends its rows exactly once.
reads: Folder
writes: CSV
tags: [files, sql]
rank: 2
arrivals: [incoming/sample.csv]
details:
  - >-
    Each file is loaded once, when it has stopped changing. If it grows, only the new rows are
    loaded. The separator and any title lines are found by the reader.
  - A row that cannot be read or computed becomes a dead letter, and the rest of its file goes on.
steps:
  - text: Load the sample, or serve the flow and drop files into `incoming/`.
    command: headrace run orders
  - text: The rows are in `out/orders.csv`.
