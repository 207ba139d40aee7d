from django.db import migrations, models


class Migration(migrations.Migration):
    """Writes to a source and alters it, in one transaction."""

    dependencies = [("shop", "0002_asql")]
    operations = [
        migrations.RunSQL("UPDATE shop_line SET qty = 1 WHERE qty IS NULL", reverse_sql=migrations.RunSQL.noop),
        migrations.AlterField("Line", "qty", models.IntegerField()),
        migrations.RenameField("Line", "qty", "quantity"),
        migrations.AddField("Line", "note", models.TextField(default="")),
    ]
