from airflow.sdk import dag, task


@task
def step(number):
    return number + 1


@dag(schedule=None)
def chain():
    number = 0
    for _ in range(10):
        number = step(number)


chain()
