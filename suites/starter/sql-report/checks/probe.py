import sqlite3
from pathlib import Path

database = sqlite3.connect(":memory:")
database.executescript(Path(__file__).with_name("library.sql").read_text())
print(*database.execute(Path("report.sql").read_text()), sep="\n")
