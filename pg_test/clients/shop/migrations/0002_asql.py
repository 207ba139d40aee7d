from django.contrib.postgres.operations import CreateExtension
from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("shop", "0001_tables")]
    operations = [
        CreateExtension("asql"),
        migrations.RunSQL(
            """
            CREATE THING rep_totals KEY rep INTO rep_report AS
              SELECT rep, sum(qty) AS total FROM shop_order o JOIN shop_line ON order_id = o.id GROUP BY rep;
            CREATE CELLS picking ON shop_line KEY order_id (ready BIT ALL picked)
              ON RISE ready DO UPDATE shop_order SET status = 'picked' WHERE id = KEY TO CURRENT_USER;
            """,
            reverse_sql="DROP CELLS picking; DROP THING rep_totals",
        ),
    ]
