"""flows/nightly.yaml in Python. To serve this one, move it to flows/ in place of the other."""

from headrace import connection, flow, task


@task
def export():
    events = connection("events")
    return events.export("select * from Account", "out/account.csv", header=False, quote="all")


@task
def done(rows):
    print(rows, "rows")


@flow(schedule="0 10 * * *", timezone="Europe/Berlin")
def nightly():
    done(export())
