import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.time.Instant;
import java.time.ZoneOffset;
import java.util.Scanner;
import java.util.StringJoiner;

/** Runs statements through JDBC. See README.md. */
public final class Pipe {
    public static void main(String[] arguments) throws SQLException {
        String url = "jdbc:postgresql:" + System.getenv("PGDATABASE") + "?sslmode=disable&socketFactory=UnixSockets";
        try (Connection connection = DriverManager.getConnection(url, System.getenv("PGUSER"), "");
                Scanner input = new Scanner(System.in)) {
            while (input.hasNextLine()) {
                try {
                    run(connection, input.nextLine().split("\t"));
                    System.out.println("end 00000");
                } catch (SQLException error) {
                    System.err.println(error.getMessage());
                    System.out.println("end " + error.getSQLState());
                }
            }
        }
    }

    private static void run(Connection connection, String[] fields) throws SQLException {
        try (PreparedStatement statement = connection.prepareStatement(fields[0].replaceAll("\\$\\d", "?"))) {
            for (int place = 1; place < fields.length; place++) {
                statement.setObject(place, parameter(fields[place]));
            }
            ResultSet rows = statement.execute() ? statement.getResultSet() : null;
            while (rows != null && rows.next()) {
                StringJoiner row = new StringJoiner("|");
                for (int column = 1; column <= rows.getMetaData().getColumnCount(); column++) {
                    row.add(String.valueOf(rows.getObject(column)));
                }
                System.out.println(row);
            }
        }
    }

    private static Object parameter(String field) {
        String text = field.substring(1);
        return switch (field.charAt(0)) {
            case 'i' -> Long.valueOf(text);
            case 't' -> Instant.ofEpochMilli(Long.parseLong(text)).atOffset(ZoneOffset.UTC);
            default -> text;
        };
    }
}
