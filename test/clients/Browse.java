import java.sql.*;
import java.util.*;

/** Prints what a JDBC driver learns of the schema, and copies the table every to the table copied. */
public class Browse {
  public static void main(String[] args) throws Exception {
    try (Connection connection = DriverManager.getConnection(args[0], "root", args[1])) {
      DatabaseMetaData schema = connection.getMetaData();
      print("catalogs", schema.getCatalogs(), "TABLE_CAT");
      print("tables", schema.getTables("test", null, "%", new String[] {"TABLE"}), "TABLE_NAME");
      print("views", schema.getTables("test", null, "%", new String[] {"VIEW"}), "TABLE_NAME");
      print("columns", schema.getColumns("test", null, "every", "%"), "COLUMN_NAME");
      print("types", schema.getColumns("test", null, "people", "%"), "DATA_TYPE");
      print("key", schema.getPrimaryKeys("test", null, "every"), "COLUMN_NAME");
      print("indexes", schema.getIndexInfo("test", null, "people", false, false), "INDEX_NAME");
      print("references", schema.getImportedKeys("test", null, "people"), "FK_NAME");
      print("routines", schema.getProcedures("test", null, "%"), "PROCEDURE_NAME");
      copy(connection);
      number(connection);
      cancel(connection);
    }
  }

  static void print(String title, ResultSet rows, String column) throws SQLException {
    List<String> values = new ArrayList<>();
    while (rows.next()) values.add(rows.getString(column));
    System.out.println(title + ": " + String.join(" ", values));
  }

  static void copy(Connection connection) throws SQLException {
    connection.setAutoCommit(false);
    ResultSet rows = connection.prepareStatement("SELECT SQL_NO_CACHE * FROM every").executeQuery();
    int width = rows.getMetaData().getColumnCount();
    PreparedStatement insert = connection.prepareStatement("INSERT INTO copied VALUES (?" + ", ?".repeat(width - 1) + ")");
    while (rows.next()) {
      for (int i = 1; i <= width; i++) insert.setObject(i, rows.getObject(i));
      insert.addBatch();
    }
    insert.executeBatch();
    Savepoint copied = connection.setSavepoint();
    connection.createStatement().execute("DELETE FROM copied WHERE true");
    connection.rollback(copied);
    connection.commit();
    connection.setAutoCommit(true);
  }

  static void number(Connection connection) throws SQLException {
    Statement insert = connection.createStatement();
    insert.executeUpdate("INSERT INTO people (name) VALUES ('new')", Statement.RETURN_GENERATED_KEYS);
    ResultSet keys = insert.getGeneratedKeys();
    keys.next();
    System.out.println("number: " + keys.getLong(1));
  }

  static void cancel(Connection connection) throws Exception {
    Statement waiting = connection.createStatement();
    Timer timer = new Timer(true);
    timer.schedule(new TimerTask() {
      public void run() {
        try {
          waiting.cancel();
        } catch (SQLException failure) {
          failure.printStackTrace();
        }
      }
    }, 100, 100);
    try {
      waiting.executeQuery("SELECT sleep(60)");
    } catch (SQLException expected) {
      System.out.println("cancelled");
    }
    timer.cancel();
  }
}
