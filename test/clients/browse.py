"""Prints what SQLAlchemy learns of the schema, copies the table every to the table copied, and uses the ORM."""
import sys

import sqlalchemy as sa
from sqlalchemy import orm


class Base(orm.DeclarativeBase):
    pass


class Note(Base):
    __tablename__ = "notes"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    text: orm.Mapped[str] = orm.mapped_column(sa.String(20), index=True)


def show(title: str, values: list) -> None:
    print(f"{title}: {' '.join(map(str, values))}")


engine = sa.create_engine(sys.argv[1])
schema = sa.inspect(engine)
show("catalogs", schema.get_schema_names())
show("tables", schema.get_table_names())
show("views", schema.get_view_names())
show("columns", [column["name"] for column in schema.get_columns("every")])
show("types", [column["type"] for column in schema.get_columns("people")])
show("key", schema.get_pk_constraint("every")["constrained_columns"])
show("indexes", [index["name"] for index in schema.get_indexes("people")])
show("missing", [schema.has_table("missing")])

with engine.begin() as connection:
    rows = [tuple(row) for row in connection.exec_driver_sql("SELECT SQL_NO_CACHE * FROM every")]
    connection.exec_driver_sql(f"INSERT INTO copied VALUES ({', '.join(['%s'] * len(rows[0]))})", rows)

Base.metadata.create_all(engine)
with orm.Session(engine) as session:
    session.add_all([Note(text="50%"), Note(text="500")])
    session.commit()
    note = session.scalars(sa.select(Note).where(Note.text.contains("0%", autoescape=True))).one()
    note.text = "half"
    session.commit()
    session.delete(session.get(Note, 2))
    show("notes", session.execute(sa.select(Note.id, Note.text)).one())
