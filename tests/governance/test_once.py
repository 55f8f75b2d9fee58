"""How long a `once` claim lasts, and what it is known by."""

import pytest

PER_ORDER = {"tool": "refund", "per": "args.order"}
DAY = 86400


async def refund(gateway):
    return (await gateway.tool("refund", amount=5, order="A7")).status


@pytest.mark.parametrize(("days", "statuses"), [(None, [200, 403, 403]), (10, [200, 403, 200])])
async def test_a_claim_lasts_for_good_or_for_its_days(serve, skip_ahead, days, statuses):
    gateway, seen = await serve(permissions={"once": [PER_ORDER | {"days": days}]}), []
    for wait in (0, 9, 2):
        skip_ahead(wait * DAY)
        seen.append(await refund(gateway))
    assert seen == statuses


async def test_a_claim_outlives_a_new_pattern_and_is_released_under_it(serve, store):
    gateway = await serve(store=store, permissions={"once": [PER_ORDER]})
    await refund(gateway)
    await gateway.reload(permissions={"once": [PER_ORDER | {"tool": "shop/ref*"}]})
    assert await refund(gateway) == 403
    await gateway.admin("DELETE", "/admin/once", {"tool": "shop/ref*", "value": "A7"})
    await gateway.reload(permissions={"once": [PER_ORDER]})
    assert await refund(gateway) == 200


async def test_another_per_starts_afresh(serve):
    gateway = await serve(permissions={"once": [PER_ORDER]})
    await refund(gateway)
    await gateway.reload(permissions={"once": [PER_ORDER | {"per": "args.order + ''"}]})
    assert await refund(gateway) == 200
