import pandas
import sqlalchemy
from shared import BATCH, INPUT, URL

# pandas opens the workbook in openpyxl's fast read-only mode.
orders = pandas.read_excel(INPUT, engine="openpyxl")
orders.to_sql("t", sqlalchemy.create_engine(URL), if_exists="append", index=False, chunksize=BATCH)
