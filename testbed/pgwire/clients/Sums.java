import java.math.BigDecimal;
import java.sql.*;
import java.time.OffsetDateTime;
import java.util.*;

/** Prints a line for each table of the schema nab, and fails if a parameter comes back changed. */
public class Sums {
  public static void main(String[] args) throws Exception {
    try (Connection hub = DriverManager.getConnection(args[0], "anyone", System.getenv("PGPASSWORD"))) {
      hub.setAutoCommit(false);
      hub.setReadOnly(true);
      DatabaseMetaData about = hub.getMetaData();
      for (ResultSet tables = about.getTables(null, "nab", "%", new String[] {"TABLE"}); tables.next(); ) {
        String table = tables.getString("TABLE_NAME");
        List<String> types = new ArrayList<>();
        for (ResultSet columns = about.getColumns(null, "nab", table, "%"); columns.next(); )
          types.add(columns.getString("TYPE_NAME"));
        if (about.getPrimaryKeys(null, "nab", table).next()) throw new Error("a key was made up");
        PreparedStatement select = hub.prepareStatement("SELECT value FROM nab." + table + " WHERE time > ?");
        select.setFetchSize(1000);
        select.setTimestamp(1, new Timestamp(0));
        int count = 0;
        BigDecimal sum = BigDecimal.ZERO;
        for (ResultSet rows = select.executeQuery(); rows.next(); count++) sum = sum.add(new BigDecimal(rows.getDouble(1)));
        System.out.printf(Locale.ROOT, "%s %s %d %.3f%n", table, String.join(",", types), count, sum);
      }

      // From the fifth time on, the driver names the statement and takes values in binary.
      List<Object> sent = List.of(Long.MIN_VALUE, new BigDecimal("-12345678901234567890.0100"), 0.1, 0.1f, "温'", true,
          OffsetDateTime.parse("1969-12-31T23:59:59.000001Z"), UUID.randomUUID());
      PreparedStatement echo = hub.prepareStatement("SELECT ?, ?, ?, ?, ?, ?, ?, ?");
      for (int round = 0; round < 7; round++) {
        for (int at = 0; at < sent.size(); at++) echo.setObject(at + 1, sent.get(at));
        ResultSet row = echo.executeQuery();
        row.next();
        for (int at = 0; at < sent.size(); at++) {
          Object back = row.getObject(at + 1, sent.get(at).getClass());
          if (!back.equals(sent.get(at))) throw new Error(sent.get(at) + " came back as " + back);
        }
      }
      hub.commit();
    }
  }
}
