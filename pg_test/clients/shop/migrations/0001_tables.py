from django.db import migrations, models


class Migration(migrations.Migration):
    operations = [
        migrations.CreateModel(
            "Order",
            [
                ("id", models.BigAutoField(primary_key=True)),
                ("rep", models.TextField()),
                ("status", models.TextField(default="open")),
            ],
        ),
        migrations.CreateModel(
            "Line",
            [
                ("id", models.BigAutoField(primary_key=True)),
                ("order", models.ForeignKey("Order", models.CASCADE)),
                ("qty", models.IntegerField(null=True)),
                ("picked", models.BooleanField(default=False)),
            ],
        ),
    ]
