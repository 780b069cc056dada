title: A flow in Python
summary: Decorated functions as in Airflow's TaskFlow, with a schedule, retries and a mapped task.
reads: Python
writes: CSV
tags: [python, schedule, tasks]
rank: 6
details:
  - >-
    A `.py` file with a `@flow` function is checked, scheduled, stored and restarted like a flow in
    YAML. Tasks run in processes of their own, and hand each other ordinary Python values.
steps:
  - text: Run it now. It writes `out/revenue.csv`.
    command: headrace run revenue
