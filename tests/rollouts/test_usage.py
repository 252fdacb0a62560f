"""The driver answers a worker's queries of its meter and cache. This needs no cluster."""

import queue

from severa.models.cache import ReplyCache
from severa.models.meter import BudgetSpent, Meter, ModelOptions
from severa.rollouts.cluster.usage import UsageQuery, UsageServer


def test_a_query_goes_to_its_own_account_and_gets_that_ones_refusal():
    accounts = [ModelOptions(meter=Meter(max_calls=0)), ModelOptions()]
    queries = [UsageQuery(number, number, "count_call", ()) for number in range(2)]
    refused, counted = UsageServer(accounts, print).answer(queries)
    assert isinstance(refused.error, BudgetSpent) and counted.error is None
    assert [account.meter.calls for account in accounts] == [0, 1]


def test_the_turn_of_a_lost_worker_passes_to_the_next():
    accounts, sent = [ModelOptions(cache=ReplyCache())], queue.SimpleQueue()
    lost, waiting = UsageServer(accounts, sent.put), UsageServer(accounts, sent.put)
    assert lost.answer([UsageQuery(1, 0, "begin_turn", ("key",))]) == []
    assert sent.get(timeout=30).number == 1

    answers = waiting.answer([UsageQuery(2, 0, "begin_turn", ("key",)), UsageQuery(3, 0, "count_call", ())])
    assert [answer.number for answer in answers] == [3] and sent.empty()
    lost.close()
    assert sent.get(timeout=30).number == 2
    waiting.close()
