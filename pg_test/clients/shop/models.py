from django.db import models


class Order(models.Model):
    rep = models.TextField()
    status = models.TextField(default="open")


class Line(models.Model):
    order = models.ForeignKey(Order, models.CASCADE)
    quantity = models.IntegerField()
    picked = models.BooleanField(default=False)
    note = models.TextField(default="")


class RepTotal(models.Model):
    """A Thing."""

    rep = models.TextField(primary_key=True)
    total = models.BigIntegerField()

    class Meta:
        managed = False
        db_table = "rep_totals"


class RepReport(models.Model):
    """The Thing's INTO table."""

    rep = models.TextField(primary_key=True)
    total = models.BigIntegerField()

    class Meta:
        managed = False
        db_table = "rep_report"


class Picking(models.Model):
    """A set."""

    order = models.OneToOneField(Order, models.DO_NOTHING, primary_key=True)
    ready = models.BooleanField()

    class Meta:
        managed = False
        db_table = "picking"
