import time

from django.db import connection, transaction
from django.db.models import Sum
from django.test import TestCase, TransactionTestCase

from shop.models import Line, Order, Picking, RepReport, RepTotal


def place(rep: str, *quantities: int) -> Order:
    order = Order.objects.create(rep=rep)
    Line.objects.bulk_create(Line(order=order, quantity=quantity) for quantity in quantities)
    return order


def assert_totals(**expected: int) -> None:
    assert dict(Line.objects.values_list("order__rep").annotate(Sum("quantity"))) == expected
    assert dict(RepTotal.objects.values_list("rep", "total")) == expected
    assert dict(RepReport.objects.values_list("rep", "total")) == expected
    with connection.cursor() as cursor:
        cursor.execute("SELECT state FROM asql.things")
        assert cursor.fetchall() == [("active",)]


class RolledBack(TestCase):
    """Nothing here is ever committed, and each test ends by rolling back to a savepoint."""

    @classmethod
    def setUpTestData(cls) -> None:
        place("ann", 1, 2)

    def setUp(self) -> None:
        assert_totals(ann=3)

    def test_writes_are_read_back(self) -> None:
        order = place("bo", 5)
        assert_totals(ann=3, bo=5)
        self.assertFalse(Picking.objects.get(order=order).ready)
        order.line_set.update(picked=True)
        self.assertEqual(Order.objects.get(picking__ready=True), order)

    def test_a_cascading_delete_empties_the_group(self) -> None:
        Order.objects.all().delete()
        assert_totals()

    def test_a_failed_block_leaves_no_trace(self) -> None:
        with self.assertRaises(KeyError), transaction.atomic():
            place("ann", 10)
            assert_totals(ann=13)
            raise KeyError
        assert_totals(ann=3)


class Flushed(TransactionTestCase):
    """Each test commits, and ends by truncating every table. The next gets the same ids."""

    reset_sequences = True

    def setUp(self) -> None:
        assert_totals()
        self.assertFalse(Picking.objects.exists())

    def test_an_action_runs_after_the_commit(self) -> None:
        with connection.cursor() as cursor:
            # With --parallel the database is a clone, which starts held.
            cursor.execute("SELECT asql.resume()")
        place("ann", 4).line_set.update(picked=True)
        deadline = time.monotonic() + 60
        while not Order.objects.filter(status="picked").exists():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)
        assert_totals(ann=4)

    def test_commits_add_up(self) -> None:
        place("ann", 1)
        with transaction.atomic():
            place("ann", 2)
        Order.objects.filter(id=1).update(rep="bo")
        assert_totals(ann=2, bo=1)

    def test_a_server_side_cursor_reads_the_thing(self) -> None:
        place("ann", 7)
        self.assertEqual([row.total for row in RepTotal.objects.iterator()], [7])
