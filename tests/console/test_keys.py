"""Keys, and erasing a user."""

from playwright.async_api import expect

from tests.support.people import as_user


async def secret_shown(console):
    secret = await console.page.locator(".secret pre").first.inner_text()
    await expect(console.page.locator(".secret pre").last).to_contain_text(f"Bearer {secret}")
    return secret


async def test_a_key_is_made_changed_rotated_and_revoked(console, gateway):
    await console.visit("Keys")
    await console.follow("New key")
    await console.field("Name").fill("payroll")
    await console.field("Tools").fill("ping, lookup")
    await console.field("Quotas").fill('[{"per": "key", "every": "day"}]')
    await console.press("Make the key")
    await console.shows("needs exactly one of")
    await console.field("Quotas").fill('[{"per": "key", "every": "day", "requests": 100}]')
    await console.press("Make the key")
    old = await secret_shown(console)
    await console.inspect("key-made")
    assert await gateway.tool_names(as_user(secret=old)) == ["lookup", "ping"]
    await console.press("I have stored it")
    await console.lacks(old)

    await console.follow("payroll")
    await console.field("Tools").fill("ping")
    await console.press("Save")
    await console.shows("Saved.")
    await console.inspect("key")
    await console.menu("The old secret lasts").select_option(label="Not at all")
    await console.press("Rotate")
    new = await secret_shown(console)
    assert await gateway.tool_names(as_user(secret=new)) == ["ping"]
    assert (await gateway.chat(as_user(secret=old))).status == 401
    await console.press("I have stored it")
    await console.press("Revoke")
    await console.lacks("payroll")
    await console.visit("Runs")
    await console.shows("Revoked the key payroll", "Rotated the key payroll")
    assert new not in await console.page.evaluate("JSON.stringify([sessionStorage, localStorage])")


async def test_a_user_is_erased_only_once_their_name_is_typed_again(console, gateway):
    await gateway.http("POST", "/v1/tools/ping", {}, as_user())
    await console.visit("Keys")
    await console.field("User").fill("ann")
    for console.types, said in [("bob", "nobody was erased"), ("ann", "Erased, with 1 run")]:
        await console.press("Erase…")
        await console.shows(said)
    assert "can't be undone" in console.questions[-1]
